package io.outfeed.spring;

import io.outfeed.client.Feed;
import io.outfeed.client.FeedConsumer;
import java.util.HashSet;
import java.util.List;
import javax.sql.DataSource;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.SmartLifecycle;
import org.springframework.transaction.PlatformTransactionManager;

/** Runs a consumer for each {@link OutfeedListener}, on a thread of its own, while the application runs. */
public final class OutfeedListeners implements SmartLifecycle {
  private static final Logger LOG = LoggerFactory.getLogger(OutfeedListeners.class);

  private final ConfigurableListableBeanFactory beans;
  private final OutfeedProperties properties;
  private List<ListenerMethod> methods;
  private volatile List<FeedConsumer> consumers = List.of();
  private volatile boolean running;

  OutfeedListeners(ConfigurableListableBeanFactory beans, OutfeedProperties properties) {
    this.beans = beans;
    this.properties = properties;
  }

  /** Those of the latest start. */
  public List<FeedConsumer> consumers() {
    return consumers;
  }

  @Override
  public synchronized void start() {
    if (running) {
      return;
    }
    consumers = methods().stream().map(this::consumer).toList();
    consumers.forEach(consumer -> new Thread(() -> run(consumer), "outfeed-" + consumer.name()).start());
    running = true;
  }

  @Override
  public void stop() {
    running = false;
    consumers.forEach(FeedConsumer::close);
  }

  /** Lets Spring's limit on a phase of the shutdown apply to a handler that hangs. */
  @Override
  public void stop(Runnable stopped) {
    new Thread(() -> {
      stop();
      stopped.run();
    }, "outfeed-stop").start();
  }

  @Override
  public boolean isRunning() {
    return running;
  }

  @Override
  public boolean isAutoStartup() {
    return properties.autoStartup();
  }

  synchronized List<ListenerMethod> methods() {
    if (methods == null) {
      List<ListenerMethod> found = ListenerMethod.findAll(beans);
      var names = new HashSet<String>();
      for (ListenerMethod method : found) {
        if (!names.add(method.name())) {
          throw new IllegalStateException("two @OutfeedListener methods have the name " + method.name() + "; give each its own");
        }
      }
      methods = found;
    }
    return methods;
  }

  private FeedConsumer consumer(ListenerMethod listener) {
    DataSource source = beans.getBean(DataSource.class);
    FeedConsumer.Builder builder = FeedConsumer.builder(listener.name(), beans.getBean(Feed.class), source)
        .schema(properties.schema())
        .query(listener.query())
        .deadLetterAfter(listener.settings().deadLetterAfter());
    if (listener.settings().atLeastOnce()) {
      return builder.atLeastOnce(listener::invoke);
    }
    var transactions = new SpringTransactions(beans.getBean(PlatformTransactionManager.class), source);
    return builder.transactions(transactions).once((transaction, event) -> {
      listener.invoke(event);
      transactions.settle();
    });
  }

  private static void run(FeedConsumer consumer) {
    try {
      consumer.run();
    } catch (InterruptedException | RuntimeException | Error e) {
      LOG.error("listener {} has stopped", consumer.name(), e);
    }
  }
}
