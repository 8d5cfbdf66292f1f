package io.outfeed.client;

/** The schema that holds Outfeed's tables. */
record Schema(String name) {
  static final Schema DEFAULT = new Schema("outfeed");

  Schema {
    if (!name.matches("[a-z][a-z0-9_]{0,31}")) {
      throw new IllegalArgumentException(
          "schema \"" + name + "\": use up to 32 lower-case letters, digits and underscores, starting with a letter");
    }
  }

  /** Adapts SQL that is written for the default schema. */
  String adapt(String sql) {
    return sql.replace("outfeed.", '"' + name + "\".");
  }
}
