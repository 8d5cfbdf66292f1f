import type { Transaction } from "./outbox.js";

/** Lets an outbox write in a transaction of `drizzle-orm/node-postgres`. It takes Drizzle's own `sql` tag. */
export function fromDrizzle<Statement>(
  transaction: { execute(statement: NoInfer<Statement>): PromiseLike<{ rows: Record<string, unknown>[] }> },
  sql: (parts: TemplateStringsArray, ...values: string[]) => Statement,
): Transaction {
  return {
    // The outbox uses each of its parameters once, and in their order.
    async query(text, values) {
      const parts = text.split(/\$\d+/);
      return await transaction.execute(sql(Object.assign(parts, { raw: parts }), ...values));
    },
  };
}
