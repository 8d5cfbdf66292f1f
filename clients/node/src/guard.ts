import type { PoolClient } from "pg";
import type { Connection } from "./connection.js";

const ENDS_TRANSACTION = /^\s*(begin|start\s+transaction|commit|end|abort|prepare\s+transaction|rollback(?!\s+(\w+\s+)?to\b))\b/i;

/**
 * Lends handlers the client of the checkpoint's transaction. They can neither end the transaction, which would part their
 * writes from the checkpoint, nor use the client afterwards, when it is somebody else's.
 */
export async function lend(connection: Connection, work: (guarded: PoolClient) => Promise<void>): Promise<void> {
  const { client } = connection;
  let open = true;
  const run = client.query.bind(client) as (...given: unknown[]) => unknown;

  function query(statement: string | { text?: string }, ...rest: unknown[]): unknown {
    if (!open) {
      throw new Error("the handler has returned, and its transaction is over; await each query");
    }
    const found = ENDS_TRANSACTION.exec(typeof statement === "string" ? statement : (statement.text ?? ""));
    if (found !== null) {
      throw new Error(`a handler must not run "${found[0].trim()}": its transaction commits with the checkpoint`);
    }
    const answer = run(statement, ...rest);
    return answer instanceof Promise ? connection.track(answer) : answer;
  }

  function release(): never {
    throw new Error("a handler must not release its client: its transaction commits with the checkpoint");
  }

  const guards = new Map<PropertyKey, unknown>([["query", query], ["release", release]]);
  try {
    await work(new Proxy(client, { get: (target, key): unknown => guards.get(key) ?? Reflect.get(target, key) }));
  } finally {
    open = false;
  }
}
