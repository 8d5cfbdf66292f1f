package io.outfeed.spring;

import io.grpc.TlsChannelCredentials;
import io.micrometer.core.instrument.MeterRegistry;
import io.outfeed.client.Feed;
import io.outfeed.client.Outbox;
import javax.sql.DataSource;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.boot.ssl.SslManagerBundle;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Lazy;
import org.springframework.transaction.PlatformTransactionManager;

/** Sets up the publisher and the listeners, on the application's primary DataSource and transaction manager. */
@AutoConfiguration
@EnableConfigurationProperties(OutfeedProperties.class)
public class OutfeedAutoConfiguration {
  /** Lazy, since a service that only publishes needs no address. */
  @Bean
  @Lazy
  @ConditionalOnMissingBean
  Feed outfeedFeed(OutfeedProperties properties, ObjectProvider<SslBundles> bundles) {
    if (properties.addresses().isEmpty()) {
      throw new IllegalStateException("a listener needs outfeed.addresses: HOST:PORT of the feed's replicas");
    }
    Feed feed = Feed.at(properties.addresses().toArray(String[]::new))
        .withToken(properties.token())
        .withHeartbeat(properties.heartbeat())
        .withMaxBackoff(properties.maxBackoff());
    if (properties.sslBundle().isEmpty()) {
      return feed;
    }
    SslManagerBundle ssl = bundles.getObject().getBundle(properties.sslBundle()).getManagers();
    var tls = TlsChannelCredentials.newBuilder().trustManager(ssl.getTrustManagers()).keyManager(ssl.getKeyManagers());
    return feed.withTls(tls.build());
  }

  @Bean
  @Lazy
  @ConditionalOnMissingBean
  OutfeedPublisher outfeedPublisher(OutfeedProperties properties, DataSource source, PlatformTransactionManager manager) {
    return new OutfeedPublisher(new Outbox(properties.schema()), source, manager);
  }

  @Bean
  static CommitWatch outfeedCommitWatch() {
    return new CommitWatch();
  }

  @Bean
  OutfeedListeners outfeedListeners(ConfigurableListableBeanFactory beans, OutfeedProperties properties) {
    return new OutfeedListeners(beans, properties);
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(HealthIndicator.class)
  static class WithHealth {
    @Bean
    OutfeedHealth outfeedHealthIndicator(OutfeedListeners listeners, OutfeedProperties properties) {
      return new OutfeedHealth(listeners, properties.downAfter());
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(MeterRegistry.class)
  static class WithMetrics {
    @Bean
    OutfeedMetrics outfeedMetrics(OutfeedListeners listeners, ObjectProvider<MeterRegistry> registries) {
      return new OutfeedMetrics(listeners, registries);
    }
  }
}
