package io.outfeed.client;

import java.util.List;

/**
 * Events in id order, in whole transactions. Only a transaction of more than 10,000 events or 64 MiB comes in parts.
 *
 * @param events empty at the start and in heartbeats
 * @param position the id that the cursor stands at, which a filter can put above the last event's
 * @param cursor resumes after this batch; store it once the events are handled
 * @param caughtUp the position has reached the feed's head
 */
public record Batch(List<Event> events, long position, String cursor, boolean caughtUp) {
  /** The cursor for an id at or before the position. */
  String cursorAt(long id) {
    return id + "." + cursor.substring(cursor.indexOf('.') + 1);
  }
}
