/** The reasons that a server names in its trailer. */
export const SERVER_REASONS = [
  "CURSOR_REWOUND",
  "POSITION_EXPIRED",
  "CURSOR_FOREIGN",
  "CURSOR_INVALID",
  "ID_BEYOND_HEAD",
  "UNAUTHENTICATED",
  "PERMISSION_DENIED",
] as const;

export type Reason =
  | (typeof SERVER_REASONS)[number]
  | "REJECTED"
  | "OTHER_PURPOSE"
  | "SHARDED"
  | "NEWER_SCHEMA"
  | "TRANSACTION_ENDED"
  | "NO_TRANSACTION"
  | "NO_OUTBOX";

/** A failure that waiting cannot mend. No checkpoint has moved because of it. */
export class OutfeedError extends Error {
  override readonly name = "OutfeedError";

  constructor(
    readonly reason: Reason,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** Unwinds a delivery whose checkpoint, lease or purpose is no longer its own, or whose consumer is stopping. */
export class Restart extends Error {}

/** A failed attempt, of which the events may be the cause. */
export class AttemptFailed extends Error {}
