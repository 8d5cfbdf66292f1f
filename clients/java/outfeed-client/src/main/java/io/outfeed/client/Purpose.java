package io.outfeed.client;

import io.outfeed.client.OutfeedException.Reason;
import io.outfeed.v1.Filter;
import java.nio.charset.StandardCharsets;
import java.sql.SQLException;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.StringJoiner;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Collectors;
import tools.jackson.databind.JsonNode;

/**
 * What a checkpoint is for. An edited consumer and a second one with the same name differ only in whether the first
 * still runs. So the newcomer writes a challenge into the name's row, which a running consumer clears within a second.
 */
final class Purpose {
  private static final int CHALLENGE_LOOKS = 30;
  private static final long CHALLENGE_PAUSE_MILLIS = 100;
  private static final String UNCHANGED = " where consumer = ? and filter = ? and target = ? and challenge = ?";
  private static final Comparator<String> BYTE_ORDER =
      Comparator.comparing(text -> text.getBytes(StandardCharsets.UTF_8), Arrays::compareUnsigned);

  private record Claim(String filter, String target, long challenge, boolean reset) {
    boolean isFor(String otherFilter, String otherTarget) {
      return filter.equals(otherFilter) && target.equals(otherTarget);
    }

    @Override
    public String toString() {
      return "the filter " + filter + (target.isEmpty() ? "" : " into " + target);
    }
  }

  private final Database database;
  private final String name;
  private final List<String> types;
  private final String filter;

  Purpose(Database database, String name, Filter selection) {
    this.database = database;
    this.name = name;
    this.types = selection.getEntityTypesList().contains("*") ? List.of() : selection.getEntityTypesList();
    var json = new StringJoiner(",", "{", "}");
    add(json, "types", types);
    add(json, "event_types", selection.getEventTypesList());
    add(json, "tenants", selection.getTenantIdsList());
    add(json, "entities", selection.getEntityIdsList());
    add(json, "changed", selection.getChangedList());
    this.filter = json.toString();
  }

  /** The stored form, which is the same text in every language. */
  String filter() {
    return filter;
  }

  /** Makes the name this consumer's, or refuses for good. */
  void claim(Checkpoints checkpoints) throws SQLException, InterruptedException {
    while (!holds()) {
      Optional<Claim> rival = read();
      if (rival.isEmpty()) {
        String insert = "insert into outfeed.purposes (consumer, filter, target) values (?, ?, '') on conflict do nothing";
        database.execute(insert, name, filter);
      } else if (!rival.get().isFor(filter, "")) {
        displace(rival.get(), checkpoints);
      }
    }
  }

  boolean holds() throws SQLException {
    return read().filter(claim -> claim.isFor(filter, "")).isPresent();
  }

  /** Shows that this consumer runs. It writes only if somebody has asked, or has reset the checkpoint. */
  void affirm() throws SQLException {
    database.execute("""
        update outfeed.purposes set challenge = 0, reset = false
        where consumer = ? and filter = ? and target = '' and (challenge <> 0 or reset)""", name, filter);
  }

  /** Takes the name from a consumer that has stopped. It does nothing if the claim changes meanwhile. */
  private void displace(Claim rival, Checkpoints checkpoints) throws SQLException, InterruptedException {
    long challenge = rival.challenge() == 0 ? ThreadLocalRandom.current().nextLong(1, Long.MAX_VALUE) : rival.challenge();
    String ask = "update outfeed.purposes set challenge = ?" + UNCHANGED;
    if (database.execute(ask, challenge, name, rival.filter(), rival.target(), rival.challenge()) == 0) {
      return;
    }
    Claim now = rival;
    for (int look = 0; look < CHALLENGE_LOOKS; look++) {
      Thread.sleep(CHALLENGE_PAUSE_MILLIS);
      now = read().orElse(null);
      if (now == null || !now.isFor(rival.filter(), rival.target())) {
        return;
      }
      if (now.challenge() != challenge) {
        throw new OutfeedException(Reason.OTHER_PURPOSE, "a running consumer has this name for " + rival
            + ", and this one is for " + filter + "; give each a name of its own");
      }
    }
    if (checkpoints.load().stored() && !now.reset() && !continues(rival)) {
      throw new OutfeedException(Reason.OTHER_PURPOSE, "the checkpoint is for " + rival + ", and says nothing about " + filter
          + "; use another name, or reset the checkpoint");
    }
    String take = "update outfeed.purposes set filter = ?, target = '', challenge = 0, reset = false, restart = false" + UNCHANGED;
    database.execute(take, filter, name, rival.filter(), rival.target(), challenge);
  }

  private boolean continues(Claim earlier) {
    JsonNode before = Json.MAPPER.readTree(earlier.filter()).path("types");
    boolean shared = types.isEmpty() || before.isEmpty() || before.valueStream().map(JsonNode::asString).anyMatch(types::contains);
    return shared && earlier.target().isEmpty();
  }

  private Optional<Claim> read() throws SQLException {
    return database.first(row -> new Claim(row.getString(1), row.getString(2), row.getLong(3), row.getBoolean(4)),
        "select filter, target, challenge, reset from outfeed.purposes where consumer = ?", name);
  }

  private static void add(StringJoiner json, String key, List<String> values) {
    if (!values.isEmpty()) {
      String array = values.stream().distinct().sorted(BYTE_ORDER).map(Text::quote).collect(Collectors.joining(",", "[", "]"));
      json.add(Text.quote(key) + ":" + array);
    }
  }
}
