package io.outfeed.client;

import io.grpc.ManagedChannel;

/** One reader's connection to one replica at a time. It is safe for concurrent use. */
final class Link {
  private final Feed feed;
  private ManagedChannel channel;
  private int index;
  private volatile boolean answered;

  Link(Feed feed) {
    this.feed = feed;
  }

  Feed feed() {
    return feed;
  }

  synchronized ManagedChannel channel() {
    if (channel == null) {
      channel = feed.openChannel(index);
    }
    return channel;
  }

  synchronized String address() {
    return feed.addresses().get(index);
  }

  /** Gives up a channel, whose socket may be dead, and turns to the next address. */
  synchronized void leave(ManagedChannel failed) {
    if (failed == channel) {
      disconnect();
      index = (index + 1) % feed.addresses().size();
    }
  }

  synchronized void disconnect() {
    if (channel != null) {
      channel.shutdownNow();
      channel = null;
    }
  }

  void answered() {
    answered = true;
  }

  boolean hasAnswered() {
    return answered;
  }
}
