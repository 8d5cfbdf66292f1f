// A database with `outfeed serve` on it, and what else the tests share.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";
import { Feed } from "@outfeed/client";

const PATIENCE_MS = 60_000;

export const run = promisify(execFile);

function setting(name) {
  if (!process.env[name]) {
    throw new Error(`${name} is not set; run make test-node`);
  }
  return process.env[name];
}

/** Repeats a check until it stops throwing, and returns its result. */
export async function eventually(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (failure) {
      if (Date.now() > deadline) {
        throw failure;
      }
    }
    await setTimeout(25);
  }
}

/** A feed that retries quickly, and keeps what it logs in `logged`. */
export function quickFeed(options) {
  const logged = [];
  const keep = (message) => logged.push(message);
  const feed = new Feed({ heartbeatMs: 500, maxBackoffMs: 50, logger: { warn: keep, error: keep }, ...options });
  return Object.assign(feed, { logged });
}

/** Reads a feed until it has so many events. */
export async function take(feed, count, options) {
  const taken = [];
  for await (const { events } of feed.subscribe({ signal: AbortSignal.timeout(PATIENCE_MS), ...options })) {
    taken.push(...events);
    if (taken.length >= count) {
      break;
    }
  }
  return taken;
}

export async function freeAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

async function administer(statement) {
  const client = new pg.Client(setting("OUTFEED_TEST_POSTGRES"));
  await client.connect();
  await client.query(statement);
  await client.end();
}

export class Producer {
  #name = `outfeed_node_${randomUUID().replaceAll("-", "")}`;
  #server;

  /** Runs the setup, and serves with the configuration's keys. */
  async start(setup, { grpc, ...config } = {}) {
    await administer(`create database ${this.#name}`);
    this.url = Object.assign(new URL(setting("OUTFEED_TEST_POSTGRES")), { pathname: this.#name }).href;
    this.pool = new pg.Pool({ connectionString: this.url }).on("error", () => {});
    await this.pool.query(setup);
    this.address = await freeAddress();
    this.http = await freeAddress();
    this.folder = await mkdtemp(join(tmpdir(), "outfeed-node-"));
    const file = join(this.folder, "outfeed.yaml");
    await writeFile(file, JSON.stringify({ grpc: { bind: this.address, ...grpc }, http: { bind: this.http }, ...config }));
    this.#server = spawn(setting("OUTFEED_TEST_BINARY"), ["serve", "--db", this.url, "--config", file], { stdio: ["ignore", "ignore", "pipe"] });
    let log = "";
    this.#server.stderr.on("data", (text) => (log += text));
    await eventually(async () => {
      const response = await fetch(`http://${this.http}/readyz`).catch(() => undefined);
      assert.ok(response?.ok || this.#server.exitCode !== null, `the server is not ready: ${log}`);
    });
    assert.equal(this.#server.exitCode, null, log);
  }

  async stop() {
    this.#server.kill("SIGKILL");
    await this.pool.end();
    await administer(`drop database ${this.#name} with (force)`);
    await rm(this.folder, { recursive: true });
  }

  feed(options) {
    return quickFeed({ addresses: [this.address], ...options });
  }

  /** Runs a command of the binary on this database. */
  async outfeed(...words) {
    const { stdout } = await run(setting("OUTFEED_TEST_BINARY"), [...words, "--db", this.url]);
    return stdout;
  }

  async column(text, ...values) {
    const { rows } = await this.pool.query({ text, values, rowMode: "array" });
    return rows.flat();
  }

  /** Commits what work does, unless it throws. */
  async transaction(work) {
    const client = await this.pool.connect();
    try {
      await client.query("begin");
      await work(client);
      await client.query("commit");
    } finally {
      client.release(true);
    }
  }
}
