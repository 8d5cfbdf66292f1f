package io.outfeed.client;

import java.sql.SQLException;
import java.util.UUID;
import java.util.concurrent.TimeUnit;

/**
 * The right of one copy to deliver. The comments of the migration that adds groups give the protocol, which copies in
 * all languages keep. One thread takes and releases it, and another renews it.
 */
final class Lease {
  private static final String NOW = "(extract(epoch from statement_timestamp()) * 1000)::bigint";
  private static final long TRUSTED_NANOS = TimeUnit.SECONDS.toNanos(5);
  private static final long LONGEST_MILLIS = 7000;

  private final Database database;
  private final String name;
  private String holder = "";
  private boolean held;
  private long trustedUntil;

  Lease(Database database, String name) {
    this.database = database;
    this.name = name;
  }

  synchronized String holder() {
    return holder;
  }

  synchronized boolean isHeld() {
    held = held && trustedUntil - System.nanoTime() > 0;
    return held;
  }

  /** Returns false while another copy has it. */
  boolean take() throws SQLException {
    if (isHeld()) {
      return true;
    }
    release();
    long left = database.first(row -> row.getLong(1), sql("select expires - NOW from outfeed.sink_leases where name = ?"), name)
        .orElse(0L);
    if (left > LONGEST_MILLIS) { // The database's clock has gone back.
      database.execute(sql("update outfeed.sink_leases set expires = NOW + 6000 where name = ? and expires > NOW + 7000"), name);
    }
    if (left > 0) {
      return false;
    }
    database.execute(sql("delete from outfeed.sink_leases where name = ? and expires <= NOW"), name);
    String term = UUID.randomUUID().toString();
    long sent = System.nanoTime();
    String insert = "insert into outfeed.sink_leases (name, holder, expires) values (?, ?, NOW + 6000) on conflict do nothing";
    if (database.execute(sql(insert), name, term) == 0) {
      return false;
    }
    synchronized (this) {
      holder = term;
      held = true;
      trustedUntil = sent + TRUSTED_NANOS;
    }
    return true;
  }

  void renew() throws SQLException {
    String term = holder();
    if (!isHeld()) {
      return;
    }
    long sent = System.nanoTime();
    int rows = database.execute(sql("update outfeed.sink_leases set expires = NOW + 6000 where name = ? and holder = ?"), name, term);
    synchronized (this) {
      if (term.equals(holder)) {
        held = held && rows > 0;
        trustedUntil = sent + TRUSTED_NANOS;
      }
    }
  }

  void release() throws SQLException {
    String term;
    synchronized (this) {
      term = holder;
      holder = "";
      held = false;
    }
    if (!term.isEmpty()) {
      database.execute("delete from outfeed.sink_leases where name = ? and holder = ?", name, term);
    }
  }

  private static String sql(String statement) {
    return statement.replace("NOW", NOW);
  }
}
