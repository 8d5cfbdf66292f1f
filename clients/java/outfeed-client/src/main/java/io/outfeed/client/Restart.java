package io.outfeed.client;

/** Unwinds a delivery whose checkpoint, lease or purpose is not its own any more, or whose consumer is closing. */
final class Restart extends RuntimeException {
  private static final long serialVersionUID = 1L;

  Restart(String why) {
    super(why, null, true, false);
  }
}
