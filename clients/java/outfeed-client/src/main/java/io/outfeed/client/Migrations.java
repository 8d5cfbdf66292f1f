package io.outfeed.client;

import io.outfeed.client.OutfeedException.Reason;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Arrays;
import java.util.List;

/**
 * Creates and upgrades the consumer's tables. The files are those of the Go package migrations, which the build
 * copies, and so are the lock and the record of versions.
 */
final class Migrations {
  private static final String LOCK = """
      set transaction isolation level read committed; set local statement_timeout = 0; set local lock_timeout = 0;
      select pg_advisory_xact_lock(1869968486, 0)""";

  /** Avoids IF NOT EXISTS, which needs the right to create a schema even when a DBA has made it already. */
  private static final String CREATE = """
      do $$ begin
        if not exists (select from pg_catalog.pg_namespace where nspname = '%1$s') then create schema "%1$s"; end if;
      end $$;
      create table if not exists outfeed.migrations (set_name text, version integer, primary key (set_name, version));
      """;

  /** The version of tables that have neither a row nor a view to tell it. */
  private static final int FIRST_RELEASE = 3;

  private Migrations() {}

  /** Takes no lock and runs no DDL if the tables are current. */
  static void apply(Database database) throws Exception {
    List<String> files = Arrays.stream(resource("index").split(" ")).sorted().toList();
    if (database.call(sql -> recorded(sql, files)) == files.size()) {
      return;
    }
    Transactions.of(database.source()).run(transaction -> {
      var sql = new Sql(transaction, database.schema());
      try (Statement statement = transaction.createStatement()) {
        statement.setEscapeProcessing(false);
        statement.execute(LOCK);
        statement.execute(database.schema().adapt(script(sql, files)));
      }
    });
  }

  private static String script(Sql sql, List<String> files) throws SQLException, IOException {
    int recorded = recorded(sql, files);
    int version = recorded > 0 ? recorded : known(bareVersion(sql), files);
    var script = new StringBuilder(version == 0 ? CREATE.formatted(sql.schema().name()) : "");
    for (int next = recorded + 1; next <= files.size(); next++) {
      if (next > version) {
        script.append(resource(files.get(next - 1)));
      }
      script.append("\ninsert into outfeed.migrations (set_name, version) values ('consumer', " + next + ");\n");
    }
    if (version < files.size()) {
      script.append("create or replace view outfeed.consumer_version as select " + files.size() + " as version;\n");
    }
    return script.toString();
  }

  private static int recorded(Sql sql, List<String> files) throws SQLException {
    if (!exists(sql, "migrations")) {
      return 0;
    }
    String latest = "select coalesce(max(version), 0) from outfeed.migrations where set_name = 'consumer'";
    return known(sql.first(row -> row.getInt(1), latest).orElseThrow(), files);
  }

  /** The version of tables that came without their rows, as from a dump of the schema alone. */
  private static int bareVersion(Sql sql) throws SQLException {
    if (!exists(sql, "checkpoints")) {
      return 0;
    }
    if (!exists(sql, "migrations_pkey")) { // A restore adds it after the rows.
      throw new SQLException("the tables are incomplete; is a restore running?");
    }
    if (!exists(sql, "consumer_version")) {
      return FIRST_RELEASE;
    }
    return sql.first(row -> row.getInt(1), "select version from outfeed.consumer_version").orElseThrow();
  }

  private static int known(int version, List<String> files) {
    if (version > files.size()) {
      throw new OutfeedException(Reason.NEWER_SCHEMA,
          "the consumer's tables are at version " + version + ", and this library knows " + files.size() + "; upgrade it");
    }
    return version;
  }

  private static boolean exists(Sql sql, String name) throws SQLException {
    String query = """
        select 1 from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace
        where n.nspname = ? and c.relname = ?""";
    return sql.first(row -> true, query, sql.schema().name(), name).isPresent();
  }

  private static String resource(String name) throws IOException {
    try (InputStream in = Migrations.class.getResourceAsStream("migrations/" + name)) {
      return new String(in.readAllBytes(), StandardCharsets.UTF_8);
    }
  }
}
