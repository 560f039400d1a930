// The profile as ../flame.lua wrote it.
export const data = JSON.parse(document.getElementById("data").textContent);

// A box is what the graph draws. Its function is the same whether it was inlined or not.
const boxes = new Map();
export const functions = [];
const functionsByKey = new Map();

function boxOf(id, [kind, name, file]) {
  const isApart = ["kernel", "thread", "waiting"].includes(kind);
  const key = JSON.stringify([name, file, isApart ? kind : ""]);
  if (!functionsByKey.has(key)) {
    functionsByKey.set(key, { id: functions.length, kind, name, file });
    functions.push(functionsByKey.get(key));
  }
  if (!boxes.has(kind + key))
    boxes.set(kind + key, { id, kind, name, file, fn: functionsByKey.get(key) });
  return boxes.get(kind + key);
}

// A site is a box with a line of source, or with the ids of a thread. A stack is a list of sites.
export const sites = [];
for (const [id, label] of data.labels.entries()) {
  if (typeof label[0] === "number") {
    const [owner, line, file, text] = label;
    sites.push({ box: sites[owner].box, place: `${data.labels[file][1]}:${line}`, text });
  } else {
    sites.push(
      label[0] === "file" ? null : { box: boxOf(id, label), pid: label[3], tid: label[4] },
    );
  }
}

export const isFunction = (fn) => Boolean(fn?.kind) && !["thread", "waiting"].includes(fn.kind);
export const allBoxes = [...boxes.values()];
export const boxAt = (stack, index) => sites[stack.path[index]].box;

// By site, for the loops that visit every frame.
export const functionIds = Int32Array.from(sites, (site) => site?.box.fn.id ?? -1);

// All stacks have one shape, which keeps those loops quick. `row` is its place in the profile.
export function newStack(row, path, weight, samples, base, waiting) {
  return { row, path, weight, samples, base, waiting, deepestHit: 0 };
}

export const withPath = ({ row, weight, samples, base, waiting }, path) =>
  newStack(row, path, weight, samples, base, waiting);

function decode(rows, isBase) {
  const pool = new Int32Array(rows.reduce((size, row) => size + row[2] + row.length - 3, 0));
  let end = 0;
  let previous = pool;
  return rows.map((row, index) => {
    const [weight, samples, shared] = row;
    const path = pool.subarray(end, end + shared + row.length - 3);
    for (let i = 0; i < path.length; i++) path[i] = i < shared ? previous[i] : row[i - shared + 3];
    end += path.length;
    previous = path;
    if (isBase) return newStack(-1, path, 0, 0, weight, 0);
    const waits = sites[path.at(-1)].box.kind === "waiting";
    return newStack(index, path, weight, samples, 0, waits ? weight : 0);
  });
}

// The stacks of a profile, and those that it is compared with. Each path starts with its thread.
export function stacksOf(profile) {
  profile.decoded ??= decode(profile.stacks, false).concat(decode(profile.base ?? [], true));
  return profile.decoded;
}

export const newSums = () => ({ weight: 0, base: 0, waiting: 0, samples: 0 });

export function addTo(sums, stack) {
  sums.weight += stack.weight;
  sums.base += stack.base;
  sums.waiting += stack.waiting;
  sums.samples += stack.samples;
  return sums;
}
