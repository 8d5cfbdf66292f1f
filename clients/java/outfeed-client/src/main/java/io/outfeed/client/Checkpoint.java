package io.outfeed.client;

import io.outfeed.client.OutfeedException.Reason;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import java.util.zip.CRC32;

/**
 * A row of outfeed.checkpoints. The comments of the migration that adds groups say what its cursor may hold.
 *
 * @param stored false if the consumer has no row
 */
record Checkpoint(boolean stored, long id, String cursor) {
  static final Checkpoint NONE = new Checkpoint(false, 0, "");

  /** Says that the events up to id are handled, of one shard's entities. A Go consumer with parallel handlers leaves them. */
  record Mark(int count, int index, long id) {
    boolean covers(Event event) {
      if (event.id() > id) {
        return false;
      }
      var hash = new CRC32();
      hash.update((event.entityType() + '\0' + event.entityId()).getBytes(StandardCharsets.UTF_8));
      return hash.getValue() % count == index;
    }
  }

  /** The checkpoint at a cursor, with the marks that lie beyond it. */
  static Checkpoint at(long id, String cursor, List<Mark> marks) {
    String kept = marks.stream()
        .filter(mark -> mark.id() > id)
        .map(mark -> ";" + mark.count() + ":" + mark.index() + ":" + mark.id())
        .collect(Collectors.joining());
    return new Checkpoint(true, id, cursor + kept);
  }

  /** The cursor to subscribe with, or "" for a bare id. */
  String resumeCursor() {
    String own = cursor.split(";", 2)[0];
    // Release 0.1 stored a checkpoint inside a response as the cursors before and after that response.
    int space = own.indexOf(' ');
    return space < 0 ? own : id + "." + own.substring(space + 1);
  }

  List<Mark> marks() {
    return Arrays.stream(cursor.split(";", -1)).skip(1).map(Checkpoint::mark).toList();
  }

  private static Mark mark(String text) {
    if (!text.matches("[1-9]\\d{0,8}:\\d{1,9}:\\d{1,18}")) {
      throw new OutfeedException(Reason.CURSOR_INVALID, "the checkpoint's cursor has the garbled mark " + Text.quote(text));
    }
    String[] parts = text.split(":");
    return new Mark(Integer.parseInt(parts[0]), Integer.parseInt(parts[1]), Long.parseLong(parts[2]));
  }
}
