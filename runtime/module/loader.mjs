// `program`, above, has the module's URL, and each input's and output's name, class of array, type and shape. In
// a shape, -1 is a dynamic extent. The rest of this file is the same for every program.

export function tensor(array, shape) {
  return Object.assign(array.subarray(), { shape: [...shape] });
}

export async function load(source = program.url) {
  const module = await WebAssembly.compile(await bytesOf(source));
  let memory;
  // The C library asks for its environment, which is empty. The runtime uses no other part of WASI.
  const wasi = {
    environ_sizes_get(count, bytes) {
      for (const address of [count, bytes]) new DataView(memory.buffer).setUint32(address >>> 0, 0, true);
      return 0;
    },
  };
  for (const { name } of WebAssembly.Module.imports(module)) wasi[name] ??= () => 0;
  const { exports } = await WebAssembly.instantiate(module, { wasi_snapshot_preview1: wasi });
  memory = exports.memory;
  exports._initialize();
  return { run: (...inputs) => run(exports, inputs) };
}

async function bytesOf(source) {
  if (typeof source !== "string" && !(source instanceof URL)) return source;
  // Node cannot fetch a file. The comments keep bundlers from looking for its module.
  const isPath = !/^\w\w+:/.test(source) && !globalThis.location;
  if ((isPath || String(source).startsWith("file:")) && globalThis.process?.versions?.node) {
    const name = "node:fs/promises";
    const { readFile } = await import(/* webpackIgnore: true */ /* @vite-ignore */ name);
    return readFile(isPath ? source : new URL(source));
  }
  const response = await fetch(source);
  if (!response.ok) throw new Error(`cannot load ${source}: HTTP status ${response.status}`);
  return response.arrayBuffer();
}

const countOf = (shape) => shape.reduce((product, extent) => product * extent, 1);
const spelled = (shape) => shape.map((extent) => (extent === -1 ? "?" : extent)).join("x") || "a scalar";

// A name is encoded as in a URL. It may have any bytes, and those that are not UTF-8 stay so.
function readable(name) {
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}

// The runtime checks the shape against the program. This checks it against the array.
function shapeOf(array, input, index) {
  const what = `input ${index} (${readable(input.name)})`;
  // An array from another frame is no instance of this frame's class.
  const kind = ArrayBuffer.isView(array) ? array[Symbol.toStringTag] : (array?.constructor?.name ?? array);
  if (!ArrayBuffer.isView(array) || kind !== input.array.name)
    throw new TypeError(`${what} must be a ${input.array.name}, but is ${kind}`);
  const known = input.shape.filter((extent) => extent !== -1);
  if (!array.shape && input.shape.length - known.length > 1)
    throw new TypeError(`${what} is ${spelled(input.shape)}, so pass it as tensor(array, shape)`);
  const shape = array.shape ?? input.shape.map((extent) => (extent === -1 ? array.length / countOf(known) || 0 : extent));
  if (!shape.every((extent) => Number.isSafeInteger(extent) && extent >= 0) || countOf(shape) !== array.length)
    throw new RangeError(`${what} has ${array.length} elements, which do not make ${spelled(array.shape ?? input.shape)}`);
  return shape;
}

function run(exports, arrays) {
  if (arrays.length !== program.inputs.length)
    throw new TypeError(`the program takes ${program.inputs.length} input(s), but got ${arrays.length}`);
  const shapes = arrays.map((array, i) => shapeOf(array, program.inputs[i], i));

  // Any call may grow the memory, which empties every older view of it.
  const at = (Kind, address, length) => new Kind(exports.memory.buffer, address, length);
  const owned = [];
  const allocate = (Kind, length) => {
    const bytes = length * Kind.BYTES_PER_ELEMENT;
    const address = bytes < 2 ** 31 ? exports.allocate(bytes) >>> 0 : 0;
    if (address === 0) throw new RangeError(`cannot allocate ${bytes} bytes`);
    owned.push(address);
    return address;
  };
  const store = (Kind, values) => {
    const address = allocate(Kind, values.length);
    at(Kind, address, values.length).set(values);
    return address;
  };
  // An array of tilewright_view, with no strides.
  const views = (ports, data, extents) =>
    store(Uint32Array, ports.flatMap((port, i) =>
      [data[i], port.type, extents[i].length, store(BigInt64Array, extents[i].map(BigInt)), 0]));
  const check = (message) => {
    if (message === 0) return;
    const bytes = at(Uint8Array, message >>> 0);
    throw new RangeError(new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0))));
  };

  try {
    const { inputs, outputs } = program;
    const given = views(inputs, arrays.map((array, i) => store(inputs[i].array, array)), shapes);
    const places = outputs.map(({ shape }) => allocate(BigInt64Array, shape.length));
    check(exports.result_shapes(given, store(Uint32Array, places)));
    const extents = outputs.map(({ shape }, i) => Array.from(at(BigInt64Array, places[i], shape.length), Number));
    const data = outputs.map(({ array }, i) => allocate(array, countOf(extents[i])));
    check(exports.run(given, views(outputs, data, extents)));
    const results = outputs.map(({ array }, i) => tensor(at(array, data[i], countOf(extents[i])).slice(), extents[i]));
    return results.length === 1 ? results[0] : results;
  } finally {
    for (const address of owned) exports.release(address);
  }
}
