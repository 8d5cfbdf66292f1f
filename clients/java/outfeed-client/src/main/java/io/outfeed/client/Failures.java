package io.outfeed.client;

import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.outfeed.client.OutfeedException.Reason;
import java.sql.SQLException;
import java.sql.SQLTransientException;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/** Says what a failure of gRPC or of the database means. */
final class Failures {
  private static final Metadata.Key<String> REASON = Metadata.Key.of("outfeed-reason", Metadata.ASCII_STRING_MARSHALLER);

  /** The SQLSTATEs of a database that is away, read-only, busy or full. */
  private static final List<String> TROUBLE = List.of("08", "25006", "25P03", "40", "53", "55P03", "57", "58", "XX");

  private static final int MAX_CAUSES = 16;
  private static final int MAX_TEXT = 2000;

  private Failures() {}

  /**
   * Returns the server's refusal, or nothing for an outage. Envoy says UNIMPLEMENTED while it has no route, so that
   * is an outage once the method has answered.
   */
  static Optional<OutfeedException> refusal(StatusRuntimeException e, boolean hasAnswered) {
    Status status = e.getStatus();
    String text = Objects.toString(status.getDescription(), "");
    // gRPC gives a proxy's error page a code that a server could have sent. Only its words tell them apart.
    boolean fromProxy = text.contains("HTTP status code") || text.contains("invalid content-type");
    Reason byCode = switch (status.getCode()) {
      case INVALID_ARGUMENT, FAILED_PRECONDITION, OUT_OF_RANGE, ALREADY_EXISTS, NOT_FOUND, DATA_LOSS -> Reason.REJECTED;
      case UNAUTHENTICATED -> fromProxy ? null : Reason.UNAUTHENTICATED;
      case PERMISSION_DENIED -> fromProxy ? null : Reason.PERMISSION_DENIED;
      case UNIMPLEMENTED -> fromProxy || hasAnswered ? null : Reason.REJECTED;
      default -> null;
    };
    if (byCode == null) {
      return Optional.empty();
    }
    String told = e.getTrailers() == null ? null : e.getTrailers().get(REASON);
    Reason reason = Arrays.stream(Reason.values()).filter(r -> r.name().equals(told)).findFirst().orElse(byCode);
    return Optional.of(new OutfeedException(reason, text.isEmpty() ? "the server answered " + status.getCode() : text, e));
  }

  /** Whether the database would have failed any other event too. */
  static boolean isOutage(Throwable failure) {
    return causes(failure).anyMatch(SQLTransientException.class::isInstance)
        || states(failure).anyMatch(state -> TROUBLE.stream().anyMatch(state::startsWith));
  }

  /** Whether the database has turned down what it was sent. */
  static boolean isRefused(Throwable failure) {
    return states(failure).findAny().isPresent() && !isOutage(failure);
  }

  /** Names a failure and its causes, in text that fits a column and a report. */
  static String describe(Throwable failure) {
    var text = new StringBuilder();
    causes(failure).forEach(cause -> {
      String message = cause.getMessage();
      if (message == null || text.indexOf(message) < 0) {
        text.append(text.isEmpty() ? "" : ": ").append(message == null ? cause.getClass().getName() : message);
      }
    });
    text.setLength(Math.min(text.length(), MAX_TEXT));
    return text.toString().replace('\0', '\uFFFD');
  }

  private static Stream<String> states(Throwable failure) {
    return causes(failure).map(cause -> cause instanceof SQLException sql ? sql.getSQLState() : null).filter(Objects::nonNull);
  }

  private static Stream<Throwable> causes(Throwable failure) {
    return Stream.iterate(failure, Objects::nonNull, Throwable::getCause).limit(MAX_CAUSES);
  }
}
