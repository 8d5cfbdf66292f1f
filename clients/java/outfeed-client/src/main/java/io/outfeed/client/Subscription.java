package io.outfeed.client;

import io.grpc.ManagedChannel;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.outfeed.client.OutfeedException.Reason;
import io.outfeed.v1.SubscribeRequest;
import io.outfeed.v1.SubscribeResponse;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Replays a feed and then follows it, as one unbroken sequence of batches. It reconnects by itself, and reads only a
 * little ahead of its caller. It is for one thread: to stop it from another, interrupt that one.
 */
public final class Subscription implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(Subscription.class);
  private static final int MAX_STALLS = 5;
  private static final long OPENING_NANOS = TimeUnit.SECONDS.toNanos(15);

  private final Link link;
  private final Progress progress;
  private final Query query;
  private final Backoff backoff;
  private final Gatherer gatherer = new Gatherer();

  /** Where the next call begins. */
  private long position;
  private String cursor;

  private ManagedChannel channel;
  private Call call;
  private long responses;
  /** Counts only the time spent waiting for the producer, so that a slow caller cannot set the watchdog off. */
  private long silentNanos;
  /** The calls in a row that opened and then fell silent. */
  private int stalls;
  private long retryAt = System.nanoTime();
  private boolean closed;

  Subscription(Link link, Progress progress, Query query, long position, String cursor) {
    this.link = link;
    this.progress = progress;
    this.query = query;
    this.position = position;
    this.cursor = cursor;
    this.backoff = link.feed().backoff();
  }

  /**
   * Waits for the next batch, through any outage.
   *
   * @throws OutfeedException if the producer refuses the cursor, the token or the query
   */
  public Batch next() throws InterruptedException {
    if (closed) {
      throw new IllegalStateException("the subscription is closed");
    }
    Batch batch = null;
    while (batch == null) {
      batch = poll(link.feed().patience());
    }
    return batch;
  }

  @Override
  public void close() {
    closed = true;
    cancel();
    link.disconnect();
  }

  /** Waits no longer than given, and returns null if it has no batch yet. */
  Batch poll(Duration longest) throws InterruptedException {
    long pause = retryAt - System.nanoTime();
    if (call == null && pause > 0) {
      TimeUnit.NANOSECONDS.sleep(Math.min(pause, longest.toNanos()));
      return null;
    }
    if (call == null) {
      open();
    }
    try {
      SubscribeResponse response = receive(longest);
      return response == null ? null : accept(response);
    } catch (StatusRuntimeException e) {
      failed(e);
      return null;
    }
  }

  /** Ends the call, and leaves the link to its owner. */
  void cancel() {
    if (call != null) {
      call.cancel();
      call = null;
    }
    progress.unsubscribed();
  }

  long position() {
    return position;
  }

  private void open() {
    SubscribeRequest.Builder request = SubscribeRequest.newBuilder()
        .setFilter(query.filter())
        .setIncludeState(query.state())
        .setHeartbeatMillis((int) link.feed().heartbeat().toMillis());
    if (!cursor.isEmpty()) {
      request.setCursor(cursor);
    } else if (position != 0) {
      request.setAfterId(position);
    } else if (query.fromNow()) {
      request.setFromNow(true);
    }
    channel = link.channel();
    call = new Call(channel, request.build());
    responses = 0;
    silentNanos = 0;
  }

  private SubscribeResponse receive(Duration longest) throws InterruptedException {
    long patience = patienceNanos();
    long wait = Math.min(longest.toNanos(), patience - silentNanos);
    SubscribeResponse response = call.poll(wait);
    silentNanos = response == null ? silentNanos + wait : 0;
    if (silentNanos >= patience) {
      stalls = Math.min(responses > 0 ? stalls + 1 : stalls, MAX_STALLS);
      throw Status.UNAVAILABLE.withDescription("the producer missed its heartbeats").asRuntimeException();
    }
    return response;
  }

  private long patienceNanos() {
    long usual = link.feed().patience().toNanos();
    if (responses == 0) { // A cold JVM with little CPU takes seconds over a handshake, and each attempt begins a new one.
      return Math.max(usual, OPENING_NANOS);
    }
    // A producer that is slow to gather its first batch would never get it through in a fixed time.
    return responses == 1 ? usual << stalls : usual;
  }

  private Batch accept(SubscribeResponse response) {
    boolean opening = responses == 0;
    responses++;
    checkFilter(response);
    if (opening) {
      checkStart(response);
      link.answered();
      progress.subscribed(new Skips(response.getSkipsList()));
    } else { // A stream that fails right after its opening response is not a recovery.
      backoff.reset();
      stalls = 0;
    }
    progress.sawHead(response.getHead());
    checkOrder(response);
    position = response.getPosition();
    cursor = response.getCursor();
    return opening && gatherer.isHolding() ? null : gatherer.add(response);
  }

  private void checkStart(SubscribeResponse response) {
    long expected = new Skips(response.getSkipsList()).settle(position);
    if (position != 0 && !cursor.isEmpty() && response.getPosition() != expected) {
      throw new OutfeedException(Reason.CURSOR_INVALID, "the checkpoint is at id " + position + " but its cursor at "
          + response.getPosition() + "; to move a checkpoint, reset it");
    }
  }

  /** An old producer ignores the filter on changed columns. That is an outage, which another replica or an upgrade ends. */
  private void checkFilter(SubscribeResponse response) {
    if (query.filter().getChangedCount() == 0) {
      return;
    }
    for (io.outfeed.v1.Event event : response.getEventsList()) {
      if (event.getChangedCount() == 0 && !event.getEventType().equals(Event.ERASED)) {
        String cannot = "a producer of release 0.1 cannot filter on changed columns; upgrade the producer";
        throw Status.UNAVAILABLE.withDescription(cannot).asRuntimeException();
      }
    }
  }

  /** Keeps a faulty server from making a cursor pass an event that has not arrived. */
  private void checkOrder(SubscribeResponse response) {
    long last = position;
    for (io.outfeed.v1.Event event : response.getEventsList()) {
      if (event.getId() <= last) {
        throw new OutfeedException(Reason.REJECTED, "the producer sent event " + event.getId() + " after " + last);
      }
      last = event.getId();
    }
  }

  private void failed(StatusRuntimeException e) {
    cancel();
    Optional<OutfeedException> refusal = Failures.refusal(e, link.hasAnswered());
    if (refusal.isPresent()) {
      throw refusal.get();
    }
    Duration pause = backoff.next();
    String error = "no connection to the feed at " + link.address() + ": " + Failures.describe(e);
    String hint = link.hasAnswered() || responses > 0 ? "" : " (is that its gRPC port, and do both agree on TLS?)";
    LOG.warn("{}{}; reconnecting in {} ms", error, hint, pause.toMillis());
    progress.disconnected(error);
    link.leave(channel);
    retryAt = System.nanoTime() + pause.toNanos();
  }
}
