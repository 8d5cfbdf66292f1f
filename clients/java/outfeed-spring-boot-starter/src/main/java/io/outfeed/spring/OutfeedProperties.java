package io.outfeed.spring;

import java.time.Duration;
import java.util.List;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The settings under {@code outfeed}. An unknown one stops the application, since a misspelt one could leave TLS off.
 *
 * @param schema holds the outbox and the checkpoints
 * @param addresses HOST:PORT of each replica of the feed that listeners read
 * @param sslBundle turns TLS on, with a bundle of {@code spring.ssl.bundle}
 * @param downAfter how long a listener may fail before its health is down
 * @param autoStartup false keeps the listeners from starting, as for a test
 */
@ConfigurationProperties(prefix = "outfeed", ignoreUnknownFields = false)
public record OutfeedProperties(
    @DefaultValue("outfeed") String schema,
    @DefaultValue List<String> addresses,
    @DefaultValue("") String token,
    @DefaultValue("") String sslBundle,
    @DefaultValue("5s") Duration heartbeat,
    @DefaultValue("5s") Duration maxBackoff,
    @DefaultValue("30s") Duration downAfter,
    @DefaultValue("true") boolean autoStartup) {

  /** Leaves out the token. */
  @Override
  public String toString() {
    return "OutfeedProperties" + addresses;
  }
}
