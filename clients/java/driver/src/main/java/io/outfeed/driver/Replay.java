package io.outfeed.driver;

import io.grpc.ManagedChannel;
import io.outfeed.client.Event;
import io.outfeed.client.Feed;
import io.outfeed.client.Query;
import io.outfeed.client.Subscription;
import io.outfeed.v1.FeedServiceGrpc;
import io.outfeed.v1.SubscribeRequest;

/**
 * Replays COUNT events for the benchmarks, with the arguments {@code bare|library ADDRESS COUNT}. It prints the seconds
 * since the opening response, and then waits for stdin to end, so that its memory can be read.
 */
public final class Replay {
  private long began;
  private long seen;

  private Replay() {}

  public static void main(String[] arguments) throws Exception {
    var replay = new Replay();
    Feed feed = Feed.at(arguments[1]);
    long count = Long.parseLong(arguments[2]);
    if (arguments[0].equals("bare")) {
      replay.bare(feed, count);
    } else {
      replay.library(feed, count);
    }
    System.out.println((System.nanoTime() - replay.began) / 1e9 + " s");
    System.in.readAllBytes();
  }

  private void bare(Feed feed, long count) {
    ManagedChannel channel = feed.openChannel();
    var responses = FeedServiceGrpc.newBlockingStub(channel).subscribe(SubscribeRequest.getDefaultInstance());
    responses.next();
    began = System.nanoTime();
    while (seen < count) {
      for (io.outfeed.v1.Event event : responses.next().getEventsList()) {
        see(event.getId(), event.getEntityId());
      }
    }
    channel.shutdownNow();
  }

  private void library(Feed feed, long count) throws InterruptedException {
    try (Subscription subscription = feed.subscribe(Query.all(), "")) {
      subscription.next();
      began = System.nanoTime();
      while (seen < count) {
        for (Event event : subscription.next().events()) {
          see(event.id(), event.entityId());
        }
      }
    }
  }

  private void see(long id, String entityId) {
    seen++;
    if (id != seen || entityId.isEmpty()) {
      throw new IllegalStateException("event " + seen + " has the id " + id + " and the entity " + entityId);
    }
  }
}
