import com.google.protobuf.util.JsonFormat;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.MetadataUtils;
import io.outfeed.v1.EventResponse;
import io.outfeed.v1.EventServiceGrpc;
import io.outfeed.v1.EventServiceGrpc.EventServiceBlockingStub;
import io.outfeed.v1.EventSubscribeRequest;
import io.outfeed.v1.EventTypeSubscribeRequest;
import io.outfeed.v1.StateRequest;
import io.outfeed.v1.StateResponse;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.Iterator;
import java.util.concurrent.TimeUnit;

/**
 * Prints each event with its entity's current state, and continues where the last run stopped.
 *
 * <pre>make &amp;&amp; java -jar build/consumer.jar 127.0.0.1:7070 checkpoint.txt [TYPE]</pre>
 */
public final class Consumer {
  private static final JsonFormat.Printer JSON = JsonFormat.printer().omittingInsignificantWhitespace();
  private static boolean served;

  public static void main(String[] args) throws IOException, InterruptedException {
    String address = args.length > 0 ? args[0] : "127.0.0.1:7070";
    Path checkpoint = Path.of(args.length > 1 ? args[1] : "checkpoint.txt");
    String type = args.length > 2 ? args[2] : "*";

    while (true) {
      // This service has no heartbeats, so only pings can find a dead connection.
      ManagedChannel channel =
          ManagedChannelBuilder.forTarget(address).usePlaintext().keepAliveTime(30, TimeUnit.SECONDS).build();
      try {
        follow(stub(channel), type, checkpoint);
      } catch (StatusRuntimeException e) {
        if (refused(e.getStatus())) {
          System.err.println("stopped: " + e.getMessage());
          System.exit(1);
        }
        System.err.println("reconnecting: " + e.getMessage());
      } finally {
        channel.shutdownNow();
      }
      Thread.sleep(500 + (long) (500 * Math.random()));
    }
  }

  /** Whether asking again would get the same answer. Any other failure is an outage. */
  private static boolean refused(Status status) {
    // gRPC gives a proxy's error page a code that a server could have sent, such as UNIMPLEMENTED for a 404.
    if (status.getDescription() != null && status.getDescription().startsWith("HTTP status code")) {
      return false;
    }
    return switch (status.getCode()) {
      case UNAVAILABLE, RESOURCE_EXHAUSTED, DEADLINE_EXCEEDED, CANCELLED, ABORTED, INTERNAL, UNKNOWN -> false;
      case UNIMPLEMENTED -> !served; // Envoy says so while it has no route.
      default -> true;
    };
  }

  private static void follow(EventServiceBlockingStub feed, String type, Path checkpoint) throws IOException {
    EventSubscribeRequest request =
        EventSubscribeRequest.newBuilder()
            .addTypes(EventTypeSubscribeRequest.newBuilder().setTypeName(type).setStartingId(load(checkpoint)))
            .setIncludePastEvents(true)
            .build();
    // The blocking stub asks for one message at a time, so a slow handler slows the server.
    for (Iterator<EventResponse> events = feed.subscribeEvents(request); events.hasNext(); ) {
      EventResponse event = events.next();
      served = true;
      StateRequest about = StateRequest.newBuilder().setId(event.getId()).build();
      handle(event, feed.withDeadlineAfter(30, TimeUnit.SECONDS).getEvent(about));
      store(checkpoint, event.getId());
    }
  }

  /** Your work goes here. After a crash the last event can come again. */
  private static void handle(EventResponse event, StateResponse state) throws IOException {
    // Of the error types, only ENTITY_GONE is a reason to delete a copy.
    String line = "{\"event\":" + JSON.print(event) + ",\"state\":" + JSON.print(state) + "}\n";
    System.out.write(line.getBytes(StandardCharsets.UTF_8));
    if (System.out.checkError()) {
      throw new IOException("cannot write to stdout");
    }
  }

  private static EventServiceBlockingStub stub(ManagedChannel channel) {
    Metadata headers = new Metadata();
    String token = System.getenv("OUTFEED_TOKEN");
    if (token != null && !token.isEmpty()) {
      headers.put(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), "Bearer " + token);
    }
    return EventServiceGrpc.newBlockingStub(channel).withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers));
  }

  private static long load(Path checkpoint) throws IOException {
    try {
      return Long.parseLong(Files.readString(checkpoint).strip());
    } catch (NoSuchFileException e) {
      return 0;
    }
  }

  /** The move means that a crash leaves the old id or the new one, never a part. */
  private static void store(Path checkpoint, long id) throws IOException {
    Path next = Path.of(checkpoint + ".new");
    Files.writeString(next, id + "\n",
        StandardOpenOption.CREATE, StandardOpenOption.TRUNCATE_EXISTING, StandardOpenOption.SYNC);
    Files.move(next, checkpoint, StandardCopyOption.ATOMIC_MOVE);
  }
}
