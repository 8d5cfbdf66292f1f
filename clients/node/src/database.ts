import type { Pool, PoolClient, QueryResultRow } from "pg";
import { Connection, type Value } from "./connection.js";
import { isOutage } from "./failures.js";
import type { Schema } from "./schema.js";

/** For a connection, and for a statement that commits by itself. A later answer could not save the lease. */
const QUICK_MS = 5000;

/** A consumer's database. It keeps no connection between calls. */
export class Database {
  constructor(
    private readonly pool: Pool,
    readonly schema: Schema,
  ) {}

  async rows<Row extends QueryResultRow>(query: string, ...values: Value[]): Promise<Row[]> {
    const result = await this.use((connection) => connection.query<Row>(query, ...values));
    return result.rows;
  }

  /** Returns whether the statement has changed a row. */
  async change(statement: string, ...values: Value[]): Promise<boolean> {
    const result = await this.use((connection) => connection.query(statement, ...values));
    return result.rowCount !== 0;
  }

  async use<T>(work: (connection: Connection) => Promise<T>, timeoutMs = QUICK_MS): Promise<T> {
    const connection = new Connection(await this.connect(), this.schema, timeoutMs);
    try {
      return await work(connection);
    } catch (failure) {
      // After a failover, it may lead to a standby for good.
      if (failure instanceof Error && isOutage(failure)) {
        connection.destroy(failure);
      }
      throw failure;
    } finally {
      connection.release();
    }
  }

  private connect(): Promise<PoolClient> {
    return new Promise((resolve, reject) => {
      let late = false;
      const timer = setTimeout(() => {
        late = true;
        reject(new Error(`the pool has given no connection in ${QUICK_MS} ms`));
      }, QUICK_MS);
      this.pool.connect((failure, client) => {
        clearTimeout(timer);
        if (client === undefined) {
          reject(failure ?? new Error("the pool has given no connection"));
        } else if (late) {
          client.release();
        } else {
          resolve(client);
        }
      });
    });
  }
}
