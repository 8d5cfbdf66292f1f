package io.outfeed.client;

import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.stub.MetadataUtils;
import java.net.URI;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/** How to reach a producer's replicas. It is immutable and holds no connection; each {@code with} method returns a copy. */
public final class Feed {
  private static final Metadata.Key<String> AUTHORIZATION = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);

  private final List<String> addresses;
  private final ChannelCredentials credentials;
  private final String token;
  private final Duration heartbeat;
  private final Duration maxBackoff;

  private Feed(List<String> addresses, ChannelCredentials credentials, String token, Duration heartbeat, Duration maxBackoff) {
    this.addresses = addresses;
    this.credentials = credentials;
    this.token = token;
    this.heartbeat = heartbeat;
    this.maxBackoff = maxBackoff;
  }

  /** Takes HOST:PORT of each replica. A reader begins with the first, and turns to the next whenever one fails. */
  public static Feed at(String... addresses) {
    if (addresses.length == 0) {
      throw new IllegalArgumentException("the feed has no address");
    }
    List<String> checked = Arrays.stream(addresses).map(Feed::checked).toList();
    return new Feed(checked, InsecureChannelCredentials.create(), "", Duration.ofSeconds(5), Duration.ofSeconds(5));
  }

  /** Sends a bearer token with each call, unless it is empty. */
  public Feed withToken(String bearer) {
    if (!bearer.matches("[ -~]*")) {
      throw new IllegalArgumentException("the token has a line break, or another character that is not printable ASCII");
    }
    return new Feed(addresses, credentials, bearer, heartbeat, maxBackoff);
  }

  /** Turns TLS on, with credentials from {@link io.grpc.TlsChannelCredentials}. */
  public Feed withTls(ChannelCredentials tls) {
    return new Feed(addresses, Objects.requireNonNull(tls, "tls"), token, heartbeat, maxBackoff);
  }

  /** Sets the longest that the producer stays silent, 5 s by default. After three times as long a reader reconnects. */
  public Feed withHeartbeat(Duration every) {
    if (every.toMillis() < 50 || every.toMillis() > 60_000) {
      throw new IllegalArgumentException("the heartbeat is " + every.toMillis() + " ms; use 50 ms to 1 min");
    }
    return new Feed(addresses, credentials, token, every, maxBackoff);
  }

  /** Sets the longest pause before a retry, 5 s by default. Pauses double from 100 ms. */
  public Feed withMaxBackoff(Duration longest) {
    if (longest.toMillis() < 1) {
      throw new IllegalArgumentException("the longest backoff is " + longest.toMillis() + " ms; use 1 ms or more");
    }
    return new Feed(addresses, credentials, token, heartbeat, longest);
  }

  /** Reads after the cursor of an earlier {@link Batch}, or from the query's start if the cursor is empty. */
  public Subscription subscribe(Query query, String cursor) {
    return new Subscription(new Link(this), new Progress(), query, 0, cursor);
  }

  /** Opens a channel to the first address, with the token and TLS, for the generated stubs. The caller shuts it down. */
  public ManagedChannel openChannel() {
    return openChannel(0);
  }

  ManagedChannel openChannel(int index) {
    var headers = new Metadata();
    if (!token.isEmpty()) {
      headers.put(AUTHORIZATION, "Bearer " + token);
    }
    return Grpc.newChannelBuilder("dns:///" + addresses.get(index).replace("[", "%5B").replace("]", "%5D"), credentials)
        .intercept(MetadataUtils.newAttachHeadersInterceptor(headers))
        .disableRetry()
        .build();
  }

  List<String> addresses() {
    return addresses;
  }

  Duration heartbeat() {
    return heartbeat;
  }

  /** How long a silent connection is trusted. */
  Duration patience() {
    return Duration.ofMillis(Math.max(3 * heartbeat.toMillis(), 1000));
  }

  Backoff backoff() {
    return new Backoff(maxBackoff);
  }

  private static String checked(String address) {
    URI uri = URI.create("//" + address.strip());
    if (uri.getHost() == null || uri.getPort() < 1 || uri.getPort() > 65_535 || !uri.getPath().isEmpty()) {
      String hint = address.contains("_") ? "; Java takes no underscore in a host name" : "";
      throw new IllegalArgumentException("the address " + Text.quote(address) + " is not HOST:PORT" + hint);
    }
    return uri.getHost() + ":" + uri.getPort();
  }
}
