// Calls modules through their loaders, under Node. browser.py writes the files that this imports.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { relative } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import * as mixed from "./mixed%20%22%23types%22.mjs";
import * as encoder from "./model.mjs";

const { tokens, states } = JSON.parse(readFileSync(new URL("case.json", import.meta.url)));
const ids = BigInt64Array.from(tokens, BigInt);
const assertStates = (got) => {
  assert.deepEqual(got.shape, [tokens.length, states.length / tokens.length]);
  assert.ok(got instanceof Float32Array && states.every((value, i) => Math.abs(got[i] - value) < 1e-4));
};

test("a transformer is right, from a URL, from a path and from bytes", async () => {
  assertStates((await encoder.load()).run(ids));
  const path = fileURLToPath(new URL("model.wasm", import.meta.url));
  for (const source of [path, relative(".", path), readFileSync(path)]) {
    assertStates((await encoder.load(source)).run(ids));
  }
});

test("a result stays as it is when later calls grow the memory", async () => {
  const model = await encoder.load();
  const first = model.run(ids);
  assert.deepEqual(model.run(new BigInt64Array(1500)).shape, [1500, first.shape[1]]);
  assertStates(first);
  assertStates(model.run(ids));
});

test("each type has its class of array, and several results come as a list", async () => {
  const model = await mixed.load();
  const x = mixed.tensor(Float64Array.of(9, 1, -2, 3, -4, 5, -6).subarray(1), [2, 3]);
  const [turned, positive, bytes, halves] = model.run(x, Uint8Array.of(200, 7), Uint16Array.of(0x3c00));
  assert.deepEqual(turned, mixed.tensor(Float64Array.of(1, -4, -2, 5, 3, -6), [3, 2]));
  assert.deepEqual(positive, mixed.tensor(Uint8Array.of(1, 0, 1, 0, 1, 0), [2, 3]));
  assert.deepEqual(bytes, mixed.tensor(Int32Array.of(200, 7), [2]));
  assert.deepEqual(halves, mixed.tensor(Uint16Array.of(0x4000), []));
  const [again] = model.run(turned, new Uint8Array(2), new Uint16Array(1));
  assert.deepEqual(again, x);
  assert.deepEqual(model.run(mixed.tensor(new Float64Array(0), [0, 4]), new Uint8Array(2), new Uint16Array(1))[0].shape, [4, 0]);
});

test("a bad input is refused with its cause, and the model goes on working", async () => {
  const [model, other] = [await encoder.load(), await mixed.load()];
  const rest = [new Uint8Array(2), new Uint16Array(1)];
  for (const [call, name, message] of [
    [() => model.run(), "TypeError", /takes 1 input\(s\), but got 0/],
    [() => model.run(new Int32Array(3)), "TypeError", /\(tokens\) must be a BigInt64Array, but is Int32Array/],
    [() => model.run([1n]), "TypeError", /but is Array/],
    [() => model.run(null), "TypeError", /but is null/],
    [() => model.run(BigInt64Array.of(1000n)), "RangeError", /Gather/],
    [() => model.run(encoder.tensor(ids, [ids.length + 1])), "RangeError", /has 19 elements, which do not make 20/],
    [() => model.run(encoder.tensor(ids, [1, ids.length])), "RangeError", /tokens/],
    [() => other.run(new Float64Array(6), ...rest), "TypeError", /is \?x\?, so pass it as tensor/],
    [() => other.run(mixed.tensor(new Float64Array(6), [-2, -3]), ...rest), "RangeError", /do not make/],
    [() => other.run(mixed.tensor(new Float64Array(1), [1, 1]), new Uint8Array(3), rest[1]), "RangeError", /do not make 2/],
  ])
    assert.throws(call, { name, message });
  assertStates(model.run(ids));
});
