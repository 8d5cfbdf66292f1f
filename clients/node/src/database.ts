import type { Pool, PoolClient, QueryResultRow } from "pg";
import { Connection, type Value } from "./connection.js";
import { Restart } from "./errors.js";
import { isOutage } from "./failures.js";
import type { Schema } from "./schema.js";

/** For a connection, and for a statement that commits by itself. A later answer could not save the lease. */
const QUICK_MS = 5000;
const IN_TRANSACTION_MS = 15_000;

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

  /** Commits what work does, which is also given the transaction's id. The signal ends the connection under it. */
  transaction(signal: AbortSignal, work: (connection: Connection, id: string) => Promise<void>): Promise<void> {
    return this.use(async (connection) => {
      const abandon = (): void => {
        connection.destroy(new Restart("it has given up a transaction, since its turn has ended"));
      };
      signal.addEventListener("abort", abandon);
      try {
        await connection.query("begin");
        const { rows } = await connection.query<{ id: string }>("select pg_current_xact_id()::text as id");
        await work(connection, rows[0]?.id ?? "");
        await connection.query("commit");
      } catch (failure) {
        await rollBack(connection, failure);
        throw failure;
      } finally {
        signal.removeEventListener("abort", abandon);
      }
    }, IN_TRANSACTION_MS);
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

/** If the connection is lost, it throws an error of its own: no event is to blame for that. */
async function rollBack(connection: Connection, failure: unknown): Promise<void> {
  try {
    await connection.query("rollback");
  } catch {
    const lost = new Error("the connection to the database is lost", { cause: connection.broken ?? failure });
    connection.destroy(lost);
    throw connection.broken instanceof Restart ? connection.broken : lost;
  }
}
