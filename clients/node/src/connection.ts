import type { PoolClient, QueryResult, QueryResultRow } from "pg";
import type { Schema } from "./schema.js";

export type Value = string | number | bigint | Buffer;

/** A client on loan from the pool. It runs statements that are written for the default schema. */
export class Connection {
  /** Why it is of no more use. */
  broken: Error | undefined;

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
      return await this.client.query<Row>(this.schema.adapt(statement), values);
    } catch (failure) {
      throw this.broken ?? failure;
    } finally {
      clearTimeout(timer);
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
