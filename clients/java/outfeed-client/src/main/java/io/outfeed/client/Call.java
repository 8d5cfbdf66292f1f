package io.outfeed.client;

import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.outfeed.v1.FeedServiceGrpc;
import io.outfeed.v1.SubscribeRequest;
import io.outfeed.v1.SubscribeResponse;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** One call of Subscribe. It reads two responses ahead, and then leaves the producer to wait. */
final class Call extends ClientCall.Listener<SubscribeResponse> {
  private static final int AHEAD = 2;

  private record Arrival(SubscribeResponse response, StatusRuntimeException end) {}

  private final BlockingQueue<Arrival> arrivals = new LinkedBlockingQueue<>();
  private final ClientCall<SubscribeRequest, SubscribeResponse> call;

  Call(Channel channel, SubscribeRequest request) {
    call = channel.newCall(FeedServiceGrpc.getSubscribeMethod(), CallOptions.DEFAULT);
    call.start(this, new Metadata());
    call.sendMessage(request);
    call.halfClose();
    call.request(AHEAD);
  }

  /** Returns null if nothing came in time, and throws once the stream has ended. */
  SubscribeResponse poll(long nanos) throws InterruptedException {
    Arrival arrival = arrivals.poll(nanos, TimeUnit.NANOSECONDS);
    if (arrival == null) {
      return null;
    }
    if (arrival.end() != null) {
      throw arrival.end();
    }
    call.request(1);
    return arrival.response();
  }

  void cancel() {
    call.cancel("the reader has left", null);
  }

  @Override
  public void onMessage(SubscribeResponse response) {
    arrivals.add(new Arrival(response, null));
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    Status failure = status.isOk() ? Status.UNAVAILABLE.withDescription("the producer ended the stream") : status;
    arrivals.add(new Arrival(null, failure.asRuntimeException(trailers)));
  }
}
