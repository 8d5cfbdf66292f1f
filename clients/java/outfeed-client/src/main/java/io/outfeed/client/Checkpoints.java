package io.outfeed.client;

import io.outfeed.client.OutfeedException.Reason;
import java.sql.SQLException;

/** Reads and moves one consumer's checkpoint. */
record Checkpoints(Database database, String name, Purpose purpose, Lease lease) {
  /** Keeps the lease from being taken until the commit, and ends the transaction of a copy that pauses before it. */
  private static final String FENCE = """
      (select set_config('idle_in_transaction_session_timeout', '6000', true) from outfeed.sink_leases
       where name = ? and holder = ? for key share) is not null
      and not exists (select from outfeed.purposes p where p.consumer = ? and (p.filter <> ? or p.target <> ''))""";

  private static final String INSERT = """
      insert into outfeed.checkpoints (consumer, event_id, cursor, moved_at)
      select ?, ?, ?, statement_timestamp() where %s on conflict do nothing""".formatted(FENCE);

  private static final String UPDATE = """
      update outfeed.checkpoints set event_id = ?, cursor = ?, moved_at = statement_timestamp()
      where consumer = ? and event_id = ? and cursor = ? and %s""".formatted(FENCE);

  Checkpoint load() throws SQLException {
    String query = "select event_id, cursor from outfeed.checkpoints where consumer = ?";
    Checkpoint found = database.first(row -> new Checkpoint(true, row.getLong(1), row.getString(2)), query, name)
        .orElse(Checkpoint.NONE);
    if (found.cursor().startsWith("shards:")) {
      throw new OutfeedException(Reason.SHARDED,
          "the name belongs to a group that is split into shards, which this library cannot join; use another name");
    }
    return found;
  }

  /** Comes last in its transaction, so that a copy that pauses in its handler holds no lock on the checkpoint. */
  void move(Sql sql, Checkpoint from, Checkpoint to) throws SQLException {
    int rows = from.stored()
        ? sql.execute(UPDATE, to.id(), to.cursor(), name, from.id(), from.cursor(), name, lease.holder(), name, purpose.filter())
        : sql.execute(INSERT, name, to.id(), to.cursor(), name, lease.holder(), name, purpose.filter());
    if (rows == 0) {
      throw new Restart("a reset or another copy has taken the checkpoint");
    }
  }
}
