package io.outfeed.client;

/** Quotes text for filters and logs. */
final class Text {
  private Text() {}

  /** Writes a JSON string byte for byte as Go does, since consumers in any language compare their filters as text. */
  static String quote(String text) {
    var out = new StringBuilder("\"");
    for (char c : text.toCharArray()) {
      int escape = "\"\\\b\f\n\r\t".indexOf(c);
      if (escape >= 0) {
        out.append('\\').append("\"\\bfnrt".charAt(escape));
      } else if (c < ' ' || "<>&\u2028\u2029".indexOf(c) >= 0) {
        out.append("\\u%04x".formatted((int) c));
      } else {
        out.append(c);
      }
    }
    return out.append('"').toString();
  }
}
