import assert from "node:assert/strict";
import { test } from "node:test";
import { ExactNumber, parseJson, stringifyJson } from "@outfeed/client";

test("a number gets a type that holds it", () => {
  const cases = {
    "9.90": 9.9,
    "0.30000000000000004": 0.30000000000000004,
    "1.500000000000000000000": 1.5,
    "1e21": 1e21,
    "9007199254740991": 9007199254740991,
    "9007199254740992": 9007199254740992n,
    "-9007199254740993": -9007199254740993n,
    "0.1000000000000000055": new ExactNumber("0.1000000000000000055"),
    "9007199254740993.0": new ExactNumber("9007199254740993.0"),
    "1e400": new ExactNumber("1e400"),
    "1E-400": new ExactNumber("1E-400"),
  };
  for (const [text, value] of Object.entries(cases)) {
    assert.deepEqual(parseJson(text), value);
    assert.deepEqual(parseJson(`{"a": [1, ${text} ], "b": ${text}}`), { a: [1, value], b: value });
  }
});

test("no decimal is changed by reading and writing it", () => {
  let seed = 1;
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  const digits = (most) => Array.from({ length: 1 + random(most) }, () => random(10)).join("");
  const scaled = (text) => {
    const [, whole, fraction = "", exponent = 0] = /^(-?\d+)(?:\.(\d+))?(?:e([+-]?\d+))?$/.exec(text);
    return BigInt(whole + fraction) * 10n ** BigInt(500 + Number(exponent) - fraction.length);
  };
  for (let i = 0; i < 5000; i++) {
    const text = ["", "-"][random(2)] + BigInt(digits(20)) + ["", `.${digits(20)}`][random(2)] + ["", `e${random(800) - 400}`][random(2)];
    assert.equal(scaled(stringifyJson(parseJson(text))), scaled(text), text);
  }
});

test("strings and keys stay as they are beside exact numbers", () => {
  const text = String.raw`{"__proto__":1,"12345678901234567890":"a\"12345678901234567890\\","n":12345678901234567890}`;
  assert.equal(stringifyJson(parseJson(text)), text);
});

test("a reader gets the text of every number", () => {
  assert.deepEqual(parseJson('{"total": 9.90, "items": [1]}', String), { total: "9.90", items: ["1"] });
});

test("invalid JSON is refused, also beside a long number", () => {
  for (const bad of ["01", "--1", "1.", "1 2", "1.2.3", '"a', "+1"]) {
    assert.throws(() => parseJson(`[12345678901234567890, ${bad}]`), SyntaxError, bad);
  }
});

test("an exact number is text, and refuses arithmetic", () => {
  const exact = parseJson("0.1000000000000000055");
  assert.equal(`${exact}`, "0.1000000000000000055");
  assert.throws(() => exact + 1, /does not fit a number/);
  assert.throws(() => new ExactNumber('1,"admin":true'), SyntaxError);
});

test("a value that JSON would lose is refused", () => {
  for (const lost of [NaN, Infinity, new Map([[1, 2]]), new Set([1]), new Date(NaN), Promise.resolve(1)]) {
    assert.throws(() => stringifyJson({ total: lost }), /JSON cannot hold .* at the key "total"/);
  }
  assert.throws(() => stringifyJson(() => {}), /JSON cannot hold/);
});
