package io.outfeed.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanContext;
import io.opentelemetry.api.trace.TraceFlags;
import io.opentelemetry.api.trace.TraceState;
import io.opentelemetry.context.Scope;
import io.outfeed.client.Batch;
import io.outfeed.client.Event;
import io.outfeed.client.Feed;
import io.outfeed.client.FeedConsumer;
import io.outfeed.client.NewEvent;
import io.outfeed.client.Outbox;
import io.outfeed.client.OutfeedException;
import io.outfeed.client.Query;
import io.outfeed.client.Subscription;
import io.outfeed.client.Transactions;
import java.math.BigDecimal;
import java.sql.Connection;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(120)
class OutboxTest {
  private static final String EXACT = "12345678901234567890.123456789012345678900";
  private static Producer producer;

  private final Outbox outbox = new Outbox();
  private final Transactions transactions = Transactions.of(producer.database);

  record User(int id, BigDecimal balance) {}

  record Misnamed(int id, BigDecimal credit) {}

  record Truncated(int id, long balance) {}

  @BeforeAll
  static void start() throws Exception {
    producer = new Producer();
  }

  @AfterAll
  static void stop() throws Exception {
    producer.stop();
  }

  @Test
  void eventsCommitWithTheirTransactionInOrderAndWithExactNumbers() throws Exception {
    assertThatThrownBy(() -> transactions.run(transaction -> {
      outbox.append(transaction, NewEvent.of("note", "lost", "made"));
      throw new IllegalStateException("undone");
    })).hasMessage("undone");
    String odd = "a\"b\\c,{NULL} é😀'); --";
    transactions.run(transaction -> {
      outbox.annotate(transaction, Map.of("actor", "u7"));
      outbox.append(transaction,
          NewEvent.of("note", odd, "made").withTenant("acme").withPayload(Map.of("n", new BigDecimal(EXACT))),
          NewEvent.of("note", "NULL", "made").withMetadata(Map.of("k", odd)));
      transaction.createStatement().execute("insert into users values (1, " + EXACT + ")");
    });

    List<Event> events = firstEvents(Query.types("note", "users").withState(true));
    assertThat(events).extracting(Event::entityId).containsExactly(odd, "NULL", "1");
    assertThat(events).extracting(Event::transactionId).containsOnly(events.get(0).id());
    assertThat(events.get(0).tenantId()).isEqualTo("acme");
    assertThat(events.get(0).payload(Object.class)).isEqualTo(Map.of("n", new BigDecimal(EXACT)));
    assertThat(events.get(1).payload()).isEmpty();
    assertThat(events.get(1).metadata()).isEqualTo(Map.of("actor", "u7", "k", odd));
    Event user = events.get(2);
    assertThat(user.metadata()).isEqualTo(Map.of("actor", "u7"));
    assertThat(user.state().as(User.class)).isEqualTo(new User(1, new BigDecimal(EXACT)));
    assertThatThrownBy(() -> user.state().as(Misnamed.class)).hasMessageContaining("credit");
    assertThatThrownBy(() -> user.state().as(Truncated.class)).hasMessageContaining("balance");
  }

  @Test
  void aTransactionOfSeveralResponsesComesInOneBatchAndAHugeOneInParts() throws Exception {
    transactions.run(transaction -> outbox.append(transaction, many("small", 1)));
    transactions.run(transaction -> outbox.append(transaction, many("large", 9000)));
    transactions.run(transaction -> outbox.append(transaction, many("huge", 20_000)));
    Query query = Query.types("small", "large", "huge");
    var seen = new ArrayList<Event>();
    var ends = new ArrayList<Integer>();
    // Each batch comes from a new subscription, so its cursor must stand exactly after its events.
    for (String cursor = ""; seen.size() < 29_001; ) {
      Batch batch = firstBatch(query, cursor);
      seen.addAll(batch.events());
      ends.add(seen.size());
      cursor = batch.cursor();
    }
    assertThat(ends).noneMatch(end -> end > 1 && end < 9001).anyMatch(end -> end > 9001 && end < 29_001);
    assertThat(seen).extracting(Event::id).doesNotHaveDuplicates().isSorted().hasSize(29_001);
    assertThat(seen.subList(1, 9001)).extracting(event -> Integer.parseInt(event.entityId())).isSorted();
  }

  @Test
  void aHandlerContinuesTheTraceThatAppendedItsEvent() throws Exception {
    var span = SpanContext.create("ab".repeat(16), "cd".repeat(8), TraceFlags.getSampled(), TraceState.getDefault());
    Scope scope = Span.wrap(span).makeCurrent();
    try (scope) {
      transactions.run(transaction -> outbox.append(transaction, NewEvent.of("traced", "1", "made")));
    }
    var seen = new AtomicReference<String>();
    var consumer = new AtomicReference<FeedConsumer>();
    consumer.set(FeedConsumer.builder("traced", producer.feed, producer.database).query(Query.types("traced")).atLeastOnce(event -> {
      seen.set(Span.current().getSpanContext().getTraceId());
      consumer.get().close();
    }));
    consumer.get().run();
    assertThat(seen).hasValue(span.getTraceId());
  }

  @Test
  void badInputNamesItsCause() throws Exception {
    NewEvent event = NewEvent.of("bad", "1", "made");
    try (Connection connection = producer.database.getConnection()) {
      assertThatThrownBy(() -> outbox.append(connection, event)).hasMessageContaining("auto-commit")
          .isInstanceOfSatisfying(OutfeedException.class, e -> assertThat(e.reason()).hasToString("NO_TRANSACTION"));
      assertThatThrownBy(() -> outbox.annotate(connection, Map.of("a", "b"))).hasMessageContaining("auto-commit");
    }
    assertThatThrownBy(() -> transactions.run(tx -> outbox.append(tx, event, NewEvent.of("bad", "", "made"))))
        .hasMessageContaining("entity_id is empty");
    assertThatThrownBy(() -> transactions.run(tx -> outbox.append(tx, event.withPayloadJson("{")))).hasMessageContaining("json");
    assertThatThrownBy(() -> transactions.run(tx -> outbox.append(tx, event.withTenant("\uD83D")))).hasMessageContaining("surrogate");
    assertThatThrownBy(() -> transactions.run(tx -> new Outbox("other").append(tx, event))).hasMessageContaining("outfeed migrate");
    assertThatThrownBy(() -> new Outbox("a\"b")).hasMessageContaining("lower-case letters");
    assertThatThrownBy(() -> Feed.at("http://127.0.0.1:7070")).hasMessageContaining("HOST:PORT");
    assertThatThrownBy(() -> producer.feed.withToken("secret\n")).hasMessageContaining("line break").hasMessageNotContaining("secret");
    assertThatThrownBy(() -> firstBatch(Query.all(), "nonsense"))
        .isInstanceOfSatisfying(OutfeedException.class, e -> assertThat(e.reason()).hasToString("CURSOR_INVALID"));

    transactions.run(transaction -> outbox.append(transaction, NewEvent.of("bad", "good", "made")));
    assertThat(firstEvents(Query.types("bad"))).extracting(Event::entityId).containsExactly("good");
  }

  private static List<NewEvent> many(String type, int count) {
    return IntStream.range(0, count).mapToObj(i -> NewEvent.of(type, Integer.toString(i), "made")).toList();
  }

  private static List<Event> firstEvents(Query query) throws InterruptedException {
    return firstBatch(query, "").events();
  }

  private static Batch firstBatch(Query query, String cursor) throws InterruptedException {
    try (Subscription subscription = producer.feed.subscribe(query, cursor)) {
      Batch batch = subscription.next();
      while (batch.events().isEmpty()) {
        batch = subscription.next();
      }
      return batch;
    }
  }
}
