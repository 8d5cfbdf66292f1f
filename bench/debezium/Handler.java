import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs Debezium's embedded engine, again and again in one JVM, with a handler that counts rows. It answers each line
 * of stdin with a number: "start FILE", "stop", "count", and "delay" for the median microseconds of the stamped rows.
 */
public final class Handler {
  private static final String STAMP = "stamp ";

  private final List<Long> delays = new ArrayList<>();
  private long count;
  private DebeziumEngine<ChangeEvent<SourceRecord, SourceRecord>> engine;
  private Thread running;

  private Handler() {}

  /** Ends with stdin. */
  public static void main(String[] args) throws IOException, InterruptedException {
    Handler handler = new Handler();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      String[] words = line.split(" ", 2);
      System.out.println(
          switch (words[0]) {
            case "start" -> handler.start(Path.of(words[1]));
            case "stop" -> handler.stop();
            case "count" -> handler.count();
            case "delay" -> handler.delay();
            default -> throw new IllegalArgumentException(line);
          });
    }
    System.exit(0);
  }

  private synchronized long start(Path file) throws IOException {
    Properties settings = new Properties();
    try (Reader reader = Files.newBufferedReader(file)) {
      settings.load(reader);
    }
    count = 0;
    engine = DebeziumEngine.create(Connect.class).using(settings).notifying(this::handle).using(Handler::ended).build();
    running = new Thread(engine);
    running.start();
    return count;
  }

  private static void ended(boolean success, String message, Throwable error) {
    if (!success) {
      System.err.println(message + ": " + error);
      Runtime.getRuntime().halt(1);
    }
  }

  private long stop() throws IOException, InterruptedException {
    engine.close();
    running.join();
    return count();
  }

  private void handle(
      List<ChangeEvent<SourceRecord, SourceRecord>> batch,
      DebeziumEngine.RecordCommitter<ChangeEvent<SourceRecord, SourceRecord>> committer)
      throws InterruptedException {
    for (ChangeEvent<SourceRecord, SourceRecord> event : batch) {
      take(((Struct) event.value().value()).getStruct("after").getString("filler"));
      committer.markProcessed(event);
    }
    committer.markBatchFinished();
  }

  private synchronized void take(String filler) {
    count++;
    if (filler != null && filler.startsWith(STAMP)) {
      long now = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
      delays.add(now - Long.parseLong(filler.substring(STAMP.length()).trim()));
    }
  }

  private synchronized long count() {
    return count;
  }

  private synchronized long delay() {
    delays.sort(null);
    long median = delays.get(delays.size() / 2);
    delays.clear();
    return median;
  }
}
