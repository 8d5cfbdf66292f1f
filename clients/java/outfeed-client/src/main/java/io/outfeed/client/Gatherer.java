package io.outfeed.client;

import io.outfeed.v1.SubscribeResponse;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Turns responses into batches of whole transactions, by holding back one that may go on. */
final class Gatherer {
  private static final Logger LOG = LoggerFactory.getLogger(Subscription.class);
  private static final int MAX_EVENTS = 10_000;
  private static final long MAX_BYTES = 64 << 20;

  private ArrayList<Event> held = new ArrayList<>();
  private long heldBytes;
  /** The transaction that goes in parts. */
  private long split;

  /** Returns null if there is nothing to hand out, and no cursor either. */
  Batch add(SubscribeResponse response) {
    ArrayList<Event> events = held;
    events.ensureCapacity(events.size() + response.getEventsCount());
    response.getEventsList().forEach(message -> events.add(new Event(message)));
    int whole = response.getTransactionContinues() && !events.isEmpty() ? ready(events, response) : events.size();
    if (whole == 0 && !events.isEmpty()) {
      return null;
    }
    held = new ArrayList<>(events.subList(whole, events.size()));
    List<Event> ready = Collections.unmodifiableList(events.subList(0, whole));
    var batch = new Batch(ready, response.getPosition(), response.getCursor(), response.getCaughtUp());
    if (held.isEmpty()) {
      heldBytes = 0;
      return batch;
    }
    long last = ready.get(whole - 1).id();
    return new Batch(ready, last, batch.cursorAt(last), false);
  }

  boolean isHolding() {
    return !held.isEmpty();
  }

  /** Counts the events that need not wait for the rest of the last transaction. */
  private int ready(List<Event> events, SubscribeResponse response) {
    long transaction = events.get(events.size() - 1).transactionId();
    int start = events.size();
    while (start > 0 && events.get(start - 1).transactionId() == transaction) {
      start--;
    }
    heldBytes = start > 0 ? 0 : heldBytes + response.getSerializedSize();
    if (transaction != split && (events.size() - start > MAX_EVENTS || heldBytes > MAX_BYTES)) {
      LOG.warn("transaction {} is too large to hand out whole, so it goes in parts", transaction);
      split = transaction;
    }
    return transaction == split ? events.size() : start;
  }
}
