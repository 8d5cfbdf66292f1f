// Transactions that cannot hang, although a handler's statements may take as long as they like.
import type { Connection } from "./connection.js";
import type { Database } from "./database.js";
import { OutfeedError, Restart } from "./errors.js";
import { repeat } from "./time.js";

/** For the library's own statements. */
const STATEMENT_MS = 15_000;
/** How long a transaction may go on once its consumer is stopping. */
const GRACE_MS = 3000;
const LOOK_MS = 1000;

/** Tells a transaction from any other, also on another server. */
export interface Backend {
  pid: number;
  xid: string;
}

const OWN = "from pg_stat_activity where pid = $1 and backend_xid = $2::xid8::xid";
const AT_WORK = `select ${OWN} and (state like 'idle%' and state_change < now() - interval '3 seconds') is not true`;

/** What ends a copy's turn to deliver. */
export interface Turn {
  /** The lease is lost, so nothing can commit. */
  lost: AbortSignal;
  /** That, or the consumer is stopping. */
  over: AbortSignal;
}

/** Commits what work does. If the connection is lost, it throws an error of its own, since no event is to blame. */
export function transact(database: Database, turn: Turn, work: (connection: Connection, backend: Backend) => Promise<void>): Promise<void> {
  return database.use(async (connection) => {
    const backend = await begin(connection);
    const stopWatching = watch(database, turn, connection, backend);
    try {
      await work(connection, backend);
      await connection.query("commit");
    } catch (failure) {
      await connection.query("rollback").catch(connection.destroy);
      if (connection.broken === undefined) {
        const { rowCount } = await connection.query("select where pg_xact_status($1::xid8) = 'committed'", backend.xid);
        throw rowCount === 0 ? failure : endedByHandler();
      }
      // The server may never learn that its client has gone, and the retry would wait for its locks.
      await database.rows(`select pg_terminate_backend(pid) ${OWN}`, backend.pid, backend.xid).catch(() => []);
      throw connection.broken instanceof Restart ? connection.broken : new Error("the transaction is lost", { cause: connection.broken });
    } finally {
      await stopWatching();
    }
  }, STATEMENT_MS);
}

/** A retry would repeat the writes that the handler has committed. */
export function endedByHandler(): OutfeedError {
  const message = "the handler has ended the checkpoint's transaction, so its writes may have committed without the checkpoint";
  return new OutfeedError("TRANSACTION_ENDED", message);
}

async function begin(connection: Connection): Promise<Backend> {
  try {
    await connection.query("begin");
    const { rows } = await connection.query<Backend>("select pg_backend_pid() as pid, pg_current_xact_id()::text as xid");
    return rows[0] as Backend;
  } catch (cause) {
    const failure = new Error("beginning a transaction", { cause });
    connection.destroy(failure);
    throw failure;
  }
}

/** Ends the connection when the turn is over, or when it has gone silent. It does so until the function that it returns is called. */
function watch(database: Database, turn: Turn, connection: Connection, backend: Backend): () => Promise<void> {
  let lastTurnAt = performance.now();
  let looked: unknown;
  return repeat(LOOK_MS, async () => {
    if (!turn.over.aborted) {
      lastTurnAt = performance.now();
    }
    if (turn.lost.aborted || performance.now() - lastTurnAt > GRACE_MS) {
      connection.destroy(new Restart("it has lost its lease, and given up its transaction"));
      return;
    }
    const { awaited } = connection;
    if (awaited !== undefined && awaited === looked) {
      const working = await isAtWork(database, backend);
      if (!working && connection.awaited === awaited) {
        connection.destroy(new Error("the connection has gone silent: the database is not at work on the statement that was sent"));
      }
    }
    looked = awaited;
  });
}

/** In doubt it is. If the database stays out of reach, the lease is lost. */
function isAtWork(database: Database, { pid, xid }: Backend): Promise<boolean> {
  return database.rows(AT_WORK, pid, xid).then(
    (rows) => rows.length > 0,
    () => true,
  );
}
