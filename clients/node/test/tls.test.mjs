import assert from "node:assert/strict";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { Producer, eventually, run, take } from "./kit.mjs";

const producer = new Producer();
const token = "sesame";
let folder, server, client;

/** Makes a certificate that is its own authority. */
async function certificate(name) {
  const paths = { cert: join(folder, `${name}.pem`), key: join(folder, `${name}.key`) };
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -addext subjectAltName=DNS:localhost";
  await run("openssl", [...request.split(" "), "-subj", `/CN=${name}`, "-out", paths.cert, "-keyout", paths.key]);
  return { paths, cert: await readFile(paths.cert), key: await readFile(paths.key) };
}

before(async () => {
  folder = await mkdtemp(join(tmpdir(), "outfeed-tls-"));
  server = await certificate("server");
  client = await certificate("client");
  await producer.start("select", { grpc: { tls: { ...server.paths, client_ca: client.paths.cert } }, tokens: [{ name: "test", token }] });
  await producer.pool.query("select outfeed.append('order', '1', 'placed')");
});

after(async () => {
  await producer.stop();
  await rm(folder, { recursive: true });
});

const secure = (options) => producer.feed({ addresses: [producer.address.replace("127.0.0.1", "localhost")], token, ...options });
const mutual = () => ({ ca: server.cert, cert: client.cert, key: client.key });

test("mutual TLS and a token let a reader in", async () => {
  assert.equal((await take(secure({ tls: mutual() }), 1)).length, 1);
});

test("a wrong token is refused for good", async () => {
  await assert.rejects(take(secure({ tls: mutual(), token: "wrong" }), 1), { reason: "UNAUTHENTICATED", message: /token/ });
});

test("no event comes from a server that is not trusted, and the log says why", async () => {
  const cases = [
    [secure({ tls: true }), /self.signed certificate/],
    [secure({ tls: { ...mutual(), ca: client.cert } }), /self.signed certificate/],
    [producer.feed({ token, tls: mutual() }), /does not match certificate/],
  ];
  for (const [feed, cause] of cases) {
    const stop = new AbortController();
    const taking = take(feed, 1, { signal: stop.signal });
    await eventually(() => assert.match(feed.logged.join("\n"), cause)).finally(() => stop.abort());
    assert.deepEqual(await taking, []);
  }
});
