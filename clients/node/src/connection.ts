import type { PoolClient, QueryResult, QueryResultRow } from "pg";
import { sqlState } from "./failures.js";
import type { Schema } from "./schema.js";

export type Value = string | number | bigint | Buffer;

/** The SQLSTATE of every statement that follows a failed one in its transaction. */
const ABORTED = "25P02";

/** A client on loan from the pool. It runs statements that are written for the default schema. */
export class Connection {
  /** Why it is of no more use. */
  broken: Error | undefined;
  private readonly unanswered = new Set<Promise<unknown>>();
  private lastFailure: unknown;

  /** A statement that takes longer than timeoutMs ends the connection, which may have gone silent. */
  constructor(
    readonly client: PoolClient,
    private readonly schema: Schema,
    private readonly timeoutMs: number,
  ) {
    client.on("error", this.destroy); // Without a listener, a lost connection would end the process.
  }

  /** Select a bigint as text, since an application may have told pg to parse it as a number. */
  async query<Row extends QueryResultRow>(statement: string, ...values: Value[]): Promise<QueryResult<Row>> {
    const timer = setTimeout(() => {
      this.destroy(new Error(`the database has not answered in ${this.timeoutMs} ms`));
    }, this.timeoutMs);
    try {
      return await this.track(this.client.query<Row>(this.schema.adapt(statement), values));
    } catch (failure) {
      throw this.broken ?? failure;
    } finally {
      clearTimeout(timer);
    }
  }

  /** The answer that it waits for, if any. */
  get awaited(): Promise<unknown> | undefined {
    const [first] = this.unanswered;
    return first;
  }

  /** Notes that a statement has been sent. */
  track<T>(answer: Promise<T>): Promise<T> {
    const answered = (): boolean => this.unanswered.delete(answer);
    this.unanswered.add(answer);
    answer.then(answered, (failure: unknown) => {
      answered();
      this.explain(failure);
    });
    return answer;
  }

  /** Names what has aborted the transaction, which a handler may have caught, or not awaited. */
  private explain(failure: unknown): void {
    if (failure instanceof Error && sqlState(failure) === ABORTED) {
      failure.cause ??= this.lastFailure;
    } else {
      this.lastFailure = failure;
    }
  }

  /** Fails what is running on it, and keeps it out of the pool. */
  readonly destroy = (cause: Error): void => {
    if (this.broken === undefined) {
      this.broken = cause;
      this.client.release(true);
    }
  };

  release(): void {
    if (this.broken === undefined) {
      this.client.off("error", this.destroy);
      this.client.release();
    }
  }
}
