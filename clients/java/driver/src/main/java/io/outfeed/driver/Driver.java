package io.outfeed.driver;

import com.zaxxer.hikari.HikariDataSource;
import io.grpc.TlsChannelCredentials;
import io.outfeed.client.Event;
import io.outfeed.client.Feed;
import io.outfeed.client.FeedConsumer;
import io.outfeed.client.OutfeedException;
import io.outfeed.client.Query;
import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import javax.sql.DataSource;
import tools.jackson.databind.json.JsonMapper;

/** Runs one consumer as tests/clients/doc.go asks. */
public final class Driver {
  private static final String INSERT = """
      insert into handled (copy, event_id, transaction_id, entity_type, entity_id, event_type, tenant_id, payload, state, traceparent)
      values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) returning exists (select from poison p where p.entity_id = handled.entity_id)""";

  private Driver() {}

  public static void main(String[] arguments) throws Exception {
    FeedConsumer consumer = consumer();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      consumer.close();
      exit(0, "stopped");
    }));
    System.out.println("started");
    try {
      consumer.run();
    } catch (OutfeedException e) {
      String reason = switch (e.reason()) {
        case REJECTED, NEWER_SCHEMA, NO_TRANSACTION, DATABASE -> "OTHER";
        default -> e.reason().name();
      };
      exit(1, "failed: " + reason + ": " + e.getMessage());
    } catch (RuntimeException | Error e) {
      exit(1, "failed: OTHER: " + e);
    }
  }

  /** Opens no connection until it is asked for one. */
  private static DataSource database(String url) {
    URI uri = URI.create(url);
    var pool = new HikariDataSource();
    pool.setJdbcUrl("jdbc:postgresql://" + uri.getHost() + ":" + uri.getPort() + uri.getRawPath() + "?" + uri.getRawQuery());
    pool.setUsername(uri.getUserInfo());
    pool.setMaximumPoolSize(3);
    pool.setConnectionTimeout(5000);
    return pool;
  }

  private static FeedConsumer consumer() throws IOException {
    DataSource database = database(setting("DB"));
    Query query = Query.types(list("TYPES"))
        .withTenants(list("TENANTS"))
        .withChanged(list("CHANGED"))
        .withState(setting("STATE").equals("1"))
        .withFromNow(setting("FROM_NOW").equals("1"));
    FeedConsumer.Builder builder = FeedConsumer.builder(setting("NAME"), feed(), database)
        .query(query)
        .deadLetterAfter(number("DEAD_LETTER_AFTER"));
    if (!setting("MODE").equals("effects")) {
      return builder.once(Driver::handle);
    }
    return builder.atLeastOnce(event -> {
      try (Connection connection = database.getConnection()) {
        handle(connection, event);
      }
    });
  }

  private static Feed feed() throws IOException {
    Feed feed = Feed.at(list("ADDRS")).withToken(setting("TOKEN"));
    if (!setting("CA").isEmpty()) {
      feed = feed.withTls(TlsChannelCredentials.newBuilder().trustManager(new File(setting("CA"))).build());
    }
    if (number("HEARTBEAT_MS") != 0) {
      feed = feed.withHeartbeat(Duration.ofMillis(number("HEARTBEAT_MS")));
    }
    if (number("MAX_BACKOFF_MS") != 0) {
      feed = feed.withMaxBackoff(Duration.ofMillis(number("MAX_BACKOFF_MS")));
    }
    return feed;
  }

  private static void handle(Connection connection, Event event) throws SQLException {
    List<Object> values = List.of(setting("COPY"), event.id(), event.transactionId(), event.entityType(), event.entityId(),
        event.eventType(), event.tenantId(), new String(event.payload(), StandardCharsets.UTF_8), state(event),
        event.metadata().getOrDefault("traceparent", ""));
    try (PreparedStatement insert = connection.prepareStatement(INSERT)) {
      for (int i = 0; i < values.size(); i++) {
        insert.setObject(i + 1, values.get(i));
      }
      ResultSet poisoned = insert.executeQuery();
      if (poisoned.next() && poisoned.getBoolean(1)) {
        throw new IllegalStateException("poisoned");
      }
    }
  }

  private static String state(Event event) {
    if (event.state().found()) {
      return JsonMapper.shared().writeValueAsString(event.state().as(Object.class));
    }
    return event.state().gone() ? "gone" : "";
  }

  private static String setting(String name) {
    return System.getenv().getOrDefault("DRIVER_" + name, "");
  }

  private static String[] list(String name) {
    return setting(name).isEmpty() ? new String[0] : setting(name).split(",");
  }

  private static int number(String name) {
    return setting(name).isEmpty() ? 0 : Integer.parseInt(setting(name));
  }

  /** Halts, since an exit would run the hook, and after SIGTERM has the signal's code. */
  private static void exit(int code, String line) {
    System.out.println(line);
    Runtime.getRuntime().halt(code);
  }
}
