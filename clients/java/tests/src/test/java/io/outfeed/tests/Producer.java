package io.outfeed.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.outfeed.client.Feed;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import javax.sql.DataSource;
import org.awaitility.core.ThrowingRunnable;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** A new database, with {@code outfeed serve} on it. */
final class Producer {
  private static final URI SERVER = URI.create(setting("OUTFEED_TEST_POSTGRES"));

  private final String name = "outfeed_java_" + UUID.randomUUID().toString().replace("-", "");
  private final Process server;

  final String url = "postgres://" + SERVER.getAuthority() + "/" + name + "?sslmode=disable";
  final String address = freeAddress();
  final DataSource database = open("/" + name);
  final JdbcTemplate sql = new JdbcTemplate(database);
  final Feed feed = Feed.at(address).withHeartbeat(Duration.ofMillis(500)).withMaxBackoff(Duration.ofMillis(50));

  Producer() throws Exception {
    new JdbcTemplate(open(SERVER.getPath())).execute("create database " + name);
    sql.execute("create table users (id int primary key, balance numeric)");
    outfeed("migrate");
    server = command("serve", "--grpc", address, "--http", freeAddress(), "--track", "users:backfill=false:changes=true")
        .redirectOutput(ProcessBuilder.Redirect.DISCARD)
        .start();
    eventually(() -> assertThat(column("select tgname from pg_trigger where tgrelid = 'users'::regclass")).isNotEmpty());
  }

  static void eventually(ThrowingRunnable assertion) {
    await().atMost(Duration.ofMinutes(1)).pollInterval(Duration.ofMillis(50)).untilAsserted(assertion);
  }

  /** Runs a command of the binary on this database. */
  String outfeed(String... arguments) throws Exception {
    Process process = command(arguments).start();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    assertThat(process.waitFor()).as(output).isZero();
    return output;
  }

  List<String> column(String query, Object... arguments) {
    return sql.query(query, (row, number) -> row.getString(1), arguments);
  }

  void stop() throws InterruptedException {
    server.destroyForcibly().waitFor();
    new JdbcTemplate(open(SERVER.getPath())).execute("drop database " + name + " with (force)");
  }

  private ProcessBuilder command(String... arguments) {
    var words = new ArrayList<>(List.of(setting("OUTFEED_TEST_BINARY")));
    words.addAll(List.of(arguments));
    words.addAll(List.of("--db", url));
    return new ProcessBuilder(words).redirectErrorStream(true);
  }

  private static DataSource open(String path) {
    String jdbc = "jdbc:postgresql://" + SERVER.getHost() + ":" + SERVER.getPort() + path;
    return new DriverManagerDataSource(jdbc, SERVER.getUserInfo(), "");
  }

  private static String freeAddress() throws IOException {
    try (var socket = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      return "127.0.0.1:" + socket.getLocalPort();
    }
  }

  private static String setting(String variable) {
    return Objects.requireNonNull(System.getenv(variable), variable + " is not set; run make test-java");
  }
}
