package io.outfeed.client;

import io.grpc.ManagedChannel;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCallStreamObserver;
import io.grpc.stub.StreamObserver;
import io.outfeed.client.ConsumerStatus.Phase;
import io.outfeed.v1.DescribeRequest;
import io.outfeed.v1.DescribeResponse;
import io.outfeed.v1.FeedServiceGrpc;
import io.outfeed.v1.Filter;
import io.outfeed.v1.ReportConsumerRequest;
import io.outfeed.v1.ReportConsumerResponse;
import java.time.Duration;
import java.util.TreeSet;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Tells the producer how a consumer is doing, for its operators. The consumer neither waits for it nor learns of its failures. */
final class Reports {
  static final Duration EVERY = Duration.ofMillis(500);

  private static final Logger LOG = LoggerFactory.getLogger(FeedConsumer.class);
  private static final long AT_LEAST_NANOS = TimeUnit.SECONDS.toNanos(10);
  private static final long GRACE_MILLIS = 250;

  private final String name;
  private final Filter filter;
  private final Link link;
  private final Progress progress;

  private Stream stream;
  private long describeAt = System.nanoTime();
  private boolean described;

  Reports(String name, Filter filter, Link link, Progress progress) {
    this.name = name;
    this.filter = filter;
    this.link = link;
    this.progress = progress;
  }

  /** Runs {@link #EVERY} so often, on one thread. */
  void tick() {
    ConsumerStatus status = progress.status();
    if (stream != null && stream.isDue()) {
      if (status.phase() != Phase.DELIVERING) { // Otherwise the subscription decides when to change replicas.
        link.leave(stream.channel);
      }
      stream = null;
    }
    if (stream == null) {
      stream = new Stream(link.channel());
    }
    stream.send(status);
    // A handler that is stuck reads no heartbeats, and its lag must still grow.
    boolean stale = progress.headAge().compareTo(link.feed().heartbeat().multipliedBy(2)) > 0;
    if (status.subscribed() && (stale || !described) && System.nanoTime() - describeAt > 0) {
      describe();
    }
  }

  /** Sends the last report, once the ticks have ended. */
  void finish() throws InterruptedException {
    if (stream != null) {
      stream.send(progress.status());
      stream.requests.onCompleted();
      stream.ended.await(GRACE_MILLIS, TimeUnit.MILLISECONDS);
    }
  }

  private void describe() {
    describeAt = System.nanoTime() + link.feed().heartbeat().toNanos();
    var types = new TreeSet<>(filter.getEntityTypesList());
    types.remove("*");
    try {
      DescribeResponse feed = FeedServiceGrpc.newBlockingStub(link.channel())
          .withDeadlineAfter(5, TimeUnit.SECONDS)
          .describe(DescribeRequest.newBuilder().addAllEntityTypes(types).build());
      progress.described(feed.getHead(), new Skips(feed.getSkipsList()));
      feed.getTypesList().forEach(type -> types.remove(type.getName()));
      if (!described && !types.isEmpty()) {
        LOG.warn("consumer {}: the producer has no table or event of the types {} so far",
            name, types.stream().map(Text::quote).toList());
      }
      described = true;
    } catch (StatusRuntimeException e) {
      LOG.debug("consumer {}: the producer did not describe its feed", name, e);
    }
  }

  /** One call of ReportConsumer. */
  private final class Stream implements StreamObserver<ReportConsumerResponse> {
    private final ManagedChannel channel;
    private final ClientCallStreamObserver<ReportConsumerRequest> requests;
    private final CountDownLatch ended = new CountDownLatch(1);
    private ReportConsumerRequest last;
    private long sentAt = System.nanoTime();

    Stream(ManagedChannel channel) {
      this.channel = channel;
      this.requests = (ClientCallStreamObserver<ReportConsumerRequest>) FeedServiceGrpc.newStub(channel).reportConsumer(this);
    }

    /** Whether it has ended, long enough ago to try another. */
    boolean isDue() {
      return ended.getCount() == 0 && System.nanoTime() - sentAt > link.feed().heartbeat().toNanos();
    }

    void send(ConsumerStatus status) {
      ReportConsumerRequest.Builder builder = ReportConsumerRequest.newBuilder()
          .setName(name)
          .setFilter(filter)
          .setSubscribed(status.subscribed())
          .setStandby(status.phase() == Phase.STANDBY)
          .setError(status.error())
          .setAttempts(status.attempts());
      if (status.checkpoint() >= 0) {
        builder.setCheckpoint(status.checkpoint());
      }
      ReportConsumerRequest report = builder.build();
      boolean due = !report.equals(last) || System.nanoTime() - sentAt >= AT_LEAST_NANOS;
      if (last == null || due && requests.isReady()) {
        requests.onNext(report);
        last = report;
        sentAt = System.nanoTime();
      }
    }

    @Override
    public void onNext(ReportConsumerResponse response) {}

    @Override
    public void onError(Throwable failure) {
      LOG.debug("consumer {}: its reports have ended", name, failure);
      ended.countDown();
    }

    @Override
    public void onCompleted() {
      ended.countDown();
    }
  }
}
