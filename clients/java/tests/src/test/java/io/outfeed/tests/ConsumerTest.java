package io.outfeed.tests;

import static io.outfeed.tests.Producer.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.outfeed.client.Event;
import io.outfeed.client.FeedConsumer;
import io.outfeed.client.OutfeedException;
import io.outfeed.client.Query;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Each test has an entity type and a consumer of one name. */
@Timeout(120)
class ConsumerTest {
  private static Producer producer;

  private final List<FeedConsumer> consumers = new ArrayList<>();
  private final List<FutureTask<Void>> runs = new ArrayList<>();

  @BeforeAll
  static void start() throws Exception {
    producer = new Producer();
    producer.sql.execute("create table seen (n serial, type text, id text, unique (type, id) deferrable initially deferred)");
  }

  @AfterAll
  static void stop() throws Exception {
    producer.stop();
  }

  @AfterEach
  void closeConsumers() throws Exception {
    consumers.forEach(FeedConsumer::close);
    for (FutureTask<Void> run : runs) {
      run.get();
    }
  }

  @Test
  void aHandlerCannotCommitWithoutItsCheckpoint() {
    append("commits", "1");
    FeedConsumer consumer = run(named("commits").once((transaction, event) -> {
      record(transaction, event);
      transaction.commit();
    }));
    eventually(() -> assertThat(consumer.status().error()).contains("\"commits\" \"1\"", "must not call commit"));
    assertThat(seen("commits")).isEmpty();
  }

  @Test
  void onlyTheEventThatFailsAloneBecomesADeadLetter() throws Exception {
    // One drops its SQL error, which fails the next event's statement. The other fails only at the commit.
    append("letters", "a", "drops", "b", "twice", "c");
    var mended = new AtomicBoolean();
    run(named("letters").deadLetterAfter(1).once((transaction, event) -> {
      record(transaction, event);
      if (event.entityId().equals("twice") && !mended.get()) {
        record(transaction, event);
      }
      if (event.entityId().equals("drops")) {
        assertThatThrownBy(() -> transaction.createStatement().execute("select 1 / 0")).isInstanceOf(SQLException.class);
      }
    }));
    eventually(() -> assertThat(seen("letters")).containsExactly("a", "b", "c"));
    String letters = "select entity_id || ' ' || attempts from outfeed.dead_letters where consumer = 'letters' order by event_id";
    assertThat(producer.column(letters)).containsExactly("drops 1", "twice 1");
    assertThat(producer.outfeed("dead-letters", "list")).contains("duplicate key");

    mended.set(true);
    producer.sql.update("update outfeed.dead_letters set retry = true where consumer = 'letters'");
    eventually(() -> assertThat(producer.column(letters)).containsExactly("drops 2"));
    assertThat(seen("letters")).containsExactly("a", "b", "c", "twice");
  }

  @Test
  void aRetriedLetterHasTheStateOfItsRetry() {
    producer.sql.update("insert into users values (1, 1)");
    var states = new CopyOnWriteArrayList<String>();
    Query created = Query.types("users").withEntities("1").withEventTypes("created").withState(true);
    run(named("users").query(created).deadLetterAfter(1).atLeastOnce(event -> {
      states.add(event.state().json());
      if (states.size() == 1) {
        throw new IllegalStateException("not yet\0");
      }
    }));
    eventually(() -> assertThat(states).hasSize(1));
    producer.sql.update("update users set balance = 2 where id = 1");
    eventually(() -> assertThat(producer.sql.update("update outfeed.dead_letters set retry = true where consumer = 'users'")).isOne());
    eventually(() -> assertThat(states).containsExactly("{\"id\":1,\"balance\":1}", "{\"id\":1,\"balance\":2}"));
    eventually(() -> assertThat(producer.column("select 1 from outfeed.dead_letters where consumer = 'users'")).isEmpty());
  }

  @Test
  void aRetriedLetterHasItsChangesAndMetadata() {
    producer.sql.execute("insert into users values (2, 0.10000000000000000001)");
    producer.sql.execute("select outfeed.annotate('{\"actor\": \"u7\"}'); update users set balance = 2 where id = 2");
    var attempts = new CopyOnWriteArrayList<Event>();
    run(named("changes").query(Query.types("users").withEntities("2").withChanged("balance")).deadLetterAfter(1).atLeastOnce(event -> {
      attempts.add(event);
      if (attempts.size() == 1) {
        throw new IllegalStateException("not yet");
      }
    }));
    eventually(() -> assertThat(producer.sql.update("update outfeed.dead_letters set retry = true where consumer = 'changes'")).isOne());
    eventually(() -> assertThat(attempts).hasSize(2));
    assertThat(attempts.get(1).message()).isEqualTo(attempts.get(0).message());
    assertThat(attempts.get(1).changed()).containsExactly("balance");
    assertThat(attempts.get(1).previousJson()).contains("0.10000000000000000001");
    assertThat(attempts.get(1).metadata()).containsEntry("actor", "u7");
  }

  @Test
  void anErasureDropsALetterWhateverTheEventTypes() throws Exception {
    append("erases", "1");
    var types = new CopyOnWriteArrayList<String>();
    run(named("erases").query(Query.types("erases").withEventTypes("made")).deadLetterAfter(1).once((transaction, event) -> {
      types.add(event.eventType());
      throw new IllegalStateException("never");
    }));
    String letters = "select 1 from outfeed.dead_letters where consumer = 'erases'";
    eventually(() -> assertThat(producer.column(letters)).hasSize(1));
    producer.outfeed("erase", "--type", "erases", "--entity", "1");
    eventually(() -> assertThat(producer.column(letters)).isEmpty());
    assertThat(types).containsExactly("made");
  }

  @Test
  void anErasureDropsALetterUnderAFilterOnChangedColumns() throws Exception {
    producer.sql.execute("insert into users values (3, 1); update users set balance = 2 where id = 3");
    var types = new CopyOnWriteArrayList<String>();
    run(named("column").query(Query.types("users").withEntities("3").withChanged("balance")).deadLetterAfter(1).atLeastOnce(event -> {
      types.add(event.eventType());
      throw new IllegalStateException("never");
    }));
    String letters = "select 1 from outfeed.dead_letters where consumer = 'column'";
    eventually(() -> assertThat(producer.column(letters)).hasSize(1));
    producer.outfeed("erase", "--type", "users", "--entity", "3");
    eventually(() -> assertThat(producer.column(letters)).isEmpty());
    assertThat(types).containsExactly("updated");
  }

  @Test
  void aSlowStatementAndAnIdleHandlerAreNotTakenForSilence() {
    append("slow", "1");
    append("idle", "1");
    var calls = new CopyOnWriteArrayList<String>();
    run(named("slow").once((transaction, event) -> {
      calls.add("slow");
      transaction.createStatement().execute("select pg_sleep(6)");
      record(transaction, event);
    }));
    run(named("idle").once((transaction, event) -> {
      calls.add("idle");
      try (Connection other = producer.database.getConnection()) {
        other.createStatement().execute("select pg_sleep(6)");
      }
      record(transaction, event);
    }));
    eventually(() -> assertThat(List.of(seen("slow"), seen("idle"))).containsOnly(List.of("1")));
    assertThat(calls).containsExactlyInAnyOrder("slow", "idle");
  }

  @Test
  void closeEndsAStatementThatHangs() {
    append("hangs", "1");
    FeedConsumer consumer = run(named("hangs").deadLetterAfter(1).once((transaction, event) -> {
      record(transaction, event);
      transaction.createStatement().execute("select pg_sleep(600)");
    }));
    String sleeping = "select 1 from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
    eventually(() -> assertThat(producer.column(sleeping)).hasSize(1));
    consumer.close();
    assertThat(consumer.status().phase()).hasToString("STOPPED");
    assertThat(seen("hangs")).isEmpty();
    assertThat(producer.column("select 1 from outfeed.dead_letters where consumer = 'hangs'")).isEmpty();
  }

  @Test
  void theLagOfABlockedConsumerGrowsAndNoPartOfItsTransactionCommits() {
    append("blocked", "before");
    append("blocked", "with it", "poison");
    FeedConsumer consumer = run(named("blocked").once((transaction, event) -> {
      record(transaction, event);
      if (event.entityId().equals("poison")) {
        throw new IllegalStateException("poisoned");
      }
    }));
    eventually(() -> assertThat(consumer.status().attempts()).isGreaterThan(1));
    append("blocked", "3", "4", "5");
    eventually(() -> assertThat(consumer.status().lag()).isEqualTo(5));
    assertThat(consumer.status().delay()).isPositive();
    assertThat(seen("blocked")).containsExactly("before");
  }

  @Test
  void marksOfParallelHandlersAreObeyedAndAGroupIsRefused() {
    append("marked", "handled");
    FeedConsumer first = run(named("marked").once(ConsumerTest::record));
    eventually(() -> assertThat(seen("marked")).hasSize(1));
    first.close();

    // The CRC-32 of "marked", a zero byte and the id is odd for 1 and 2, and even for 4 and 5.
    append("marked", "1", "4", "2", "5");
    String idOfTwo = "select id from outfeed.events where entity_type = 'marked' and entity_id = '2'";
    eventually(() -> assertThat(producer.column(idOfTwo)).hasSize(1));
    String mark = ";2:1:" + producer.column(idOfTwo).get(0);
    producer.sql.update("update outfeed.checkpoints set cursor = cursor || ? where consumer = 'marked'", mark);
    FeedConsumer second = run(named("marked").once(ConsumerTest::record));
    eventually(() -> assertThat(seen("marked")).containsExactly("handled", "4", "5"));
    second.close();

    producer.sql.update("update outfeed.checkpoints set cursor = cursor || ';2:0:999999' where consumer = 'marked'");
    assertRefused(named("marked"), "CURSOR_REWOUND");
    producer.sql.update("update outfeed.checkpoints set cursor = 'shards:4' where consumer = 'marked'");
    assertRefused(named("marked"), "SHARDED");
  }

  @Test
  void aNameServesOneFilter() {
    Query query = Query.types("b<\"\n", "purpose", "\uFF5E", "😀", "purpose").withTenants("t");
    FeedConsumer first = run(named("purpose").query(query).once(ConsumerTest::record));
    eventually(() -> assertThat(first.status().subscribed()).isTrue());
    assertThat(producer.column("select filter from outfeed.purposes where consumer = 'purpose'"))
        .containsExactly("{\"types\":[\"b\\u003c\\\"\\n\",\"purpose\",\"\uFF5E\",\"😀\"],\"tenants\":[\"t\"]}");
    assertRefused(named("purpose"), "OTHER_PURPOSE");

    first.close();
    append("purpose", "1");
    run(named("purpose").once(ConsumerTest::record));
    eventually(() -> assertThat(seen("purpose")).containsExactly("1"));
  }

  @Test
  void tablesAreMadeInAnySchemaMendedWithoutRowsAndRefusedIfNewer() throws Exception {
    String versions = "select version from books.migrations order by 1";
    FeedConsumer first = run(named("schema").schema("books").once(ConsumerTest::record));
    eventually(() -> assertThat(first.status().subscribed()).isTrue());
    first.close();
    List<String> all = producer.column(versions);
    assertThat(all).last().isEqualTo(producer.column("select version from books.consumer_version").get(0));
    assertThat(producer.outfeed("checkpoint", "show", "--schema", "books")).contains("schema");

    producer.sql.update("delete from books.migrations");
    FeedConsumer second = run(named("schema").schema("books").once(ConsumerTest::record));
    eventually(() -> assertThat(second.status().subscribed()).isTrue());
    assertThat(producer.column(versions)).isEqualTo(all);

    producer.sql.update("insert into books.migrations values ('consumer', 999)");
    assertRefused(named("schema").schema("books"), "NEWER_SCHEMA");
  }

  private static FeedConsumer.Builder named(String name) {
    return FeedConsumer.builder(name, producer.feed, producer.database).query(Query.types(name));
  }

  private FeedConsumer run(FeedConsumer consumer) {
    var run = new FutureTask<Void>(() -> {
      consumer.run();
      return null;
    });
    consumers.add(consumer);
    runs.add(run);
    new Thread(run).start();
    return consumer;
  }

  private static void assertRefused(FeedConsumer.Builder builder, String reason) {
    assertThatThrownBy(builder.once(ConsumerTest::record)::run)
        .isInstanceOfSatisfying(OutfeedException.class, e -> assertThat(e.reason()).hasToString(reason));
  }

  /** Appends one transaction. */
  private static void append(String type, String... ids) {
    producer.column("select outfeed.append(?, id, 'made') from unnest(?::text[]) id", type, ids);
  }

  private static void record(Connection transaction, Event event) throws SQLException {
    try (PreparedStatement insert = transaction.prepareStatement("insert into seen (type, id) values (?, ?)")) {
      insert.setString(1, event.entityType());
      insert.setString(2, event.entityId());
      insert.execute();
    }
  }

  private static List<String> seen(String type) {
    return producer.column("select id from seen where type = ? order by n", type);
  }
}
