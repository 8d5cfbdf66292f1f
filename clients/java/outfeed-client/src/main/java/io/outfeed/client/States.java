package io.outfeed.client;

import io.outfeed.v1.FeedServiceGrpc;
import io.outfeed.v1.Filter;
import io.outfeed.v1.GetStatesRequest;
import io.outfeed.v1.StateStatus;
import io.outfeed.v1.SubscribeRequest;
import java.util.concurrent.TimeUnit;

/** Reads a dead letter's state anew, since that of its first attempt may be older than one that was applied since. */
final class States {
  private States() {}

  static Event withCurrentState(Link link, Event event) {
    FeedServiceGrpc.FeedServiceBlockingStub feed = FeedServiceGrpc.newBlockingStub(link.channel())
        .withDeadlineAfter(2 * link.feed().patience().toMillis(), TimeUnit.MILLISECONDS);
    io.outfeed.v1.State state = feed.getStates(GetStatesRequest.newBuilder().addEventIds(event.id()).build()).getStates(0).getState();
    if (state.getStatus() == StateStatus.STATE_STATUS_EVENT_NOT_FOUND) {
      state = ofLaterEvent(feed, event);
    }
    return new Event(event.message().toBuilder().setState(state).build());
  }

  /** Compaction may have left a newer event in its place. */
  private static io.outfeed.v1.State ofLaterEvent(FeedServiceGrpc.FeedServiceBlockingStub feed, Event event) {
    Filter.Builder entity = Filter.newBuilder().addEntityTypes(event.entityType()).addEntityIds(event.entityId());
    var responses = feed.subscribe(SubscribeRequest.newBuilder().setFilter(entity).setIncludeState(true).setUntilHead(true).build());
    io.outfeed.v1.State state = null;
    while (responses.hasNext()) {
      for (io.outfeed.v1.Event later : responses.next().getEventsList()) {
        if (later.getId() >= event.id() && later.getTenantId().equals(event.tenantId())) {
          state = later.getState();
        }
      }
    }
    if (state == null) {
      throw new IllegalStateException("the feed has neither this event nor a later one of its entity, so its state cannot be read");
    }
    return state;
  }
}
