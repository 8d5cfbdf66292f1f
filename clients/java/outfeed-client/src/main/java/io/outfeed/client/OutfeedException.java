package io.outfeed.client;

/** A failure that waiting cannot cure, or a failed append. No checkpoint has moved because of it. */
public final class OutfeedException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** The cause. Those that the producer gives have the names of the contract. */
  public enum Reason {
    /** The producer's database was restored to a time before the checkpoint. */
    CURSOR_REWOUND,
    /** Retention has dropped events that follow the checkpoint. */
    POSITION_EXPIRED,
    /** The checkpoint belongs to another feed. */
    CURSOR_FOREIGN,
    /** The checkpoint's cursor is garbled. */
    CURSOR_INVALID,
    /** The checkpoint is a bare id above the feed's head. */
    ID_BEYOND_HEAD,
    /** The token is missing or wrong. */
    UNAUTHENTICATED,
    /** The token does not cover a type or a tenant that was asked for. */
    PERMISSION_DENIED,
    /** The server has refused the request for another reason, or does not keep the contract. */
    REJECTED,
    /** The consumer's name is that of one with another filter. */
    OTHER_PURPOSE,
    /** The consumer's name is that of a group with shards. */
    SHARDED,
    /** A later release has migrated the consumer's tables. */
    NEWER_SCHEMA,
    /** There is no transaction to append in. */
    NO_TRANSACTION,
    /** The database has failed an append or an annotation. The cause is its SQLException. */
    DATABASE
  }

  private final Reason reason;

  public OutfeedException(Reason reason, String message) {
    this(reason, message, null);
  }

  public OutfeedException(Reason reason, String message, Throwable cause) {
    super(message, cause);
    this.reason = reason;
  }

  public Reason reason() {
    return reason;
  }
}
