package io.outfeed.client;

import java.util.List;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** The metadata column of a dead letter, which also holds its changes or the mark of erasure, as internal/changes defines. */
final class LetterMetadata {
  private static final String ERASED = "{\"outfeed.erased\":null}";
  private static final String CHANGES = "outfeed:changes";

  private LetterMetadata() {}

  static String write(Event event) {
    if (event.erased()) {
      return ERASED;
    }
    ObjectNode members = Json.MAPPER.valueToTree(event.metadata());
    if (!event.changed().isEmpty() || !event.previousJson().isEmpty()) {
      members.putObject(CHANGES)
          .putPOJO("changed", event.changed().stream().map(List::of).toList())
          .put("previous", event.previousJson());
    }
    return Json.MAPPER.writeValueAsString(members);
  }

  static void read(String column, io.outfeed.v1.Event.Builder event) {
    if (column.equals(ERASED)) {
      event.setErased(true);
      return;
    }
    for (var member : Json.MAPPER.readTree(column).properties()) {
      JsonNode value = member.getValue();
      if (member.getKey().equals(CHANGES) && value.isObject()) {
        value.path("changed").forEach(entry -> event.addChanged(entry.get(0).asString()));
        event.setPrevious(value.path("previous").asString(""));
      } else {
        event.putMetadata(member.getKey(), value.asString());
      }
    }
  }
}
