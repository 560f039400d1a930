// The profile as ../flame.lua wrote it. Names come from the recorded programs, so they reach the
// page only as text, never as markup.
export const data = JSON.parse(document.getElementById("data").textContent);

// A box is what the graph draws. Its function is the same whether it was inlined or not.
const boxes = new Map();
export const functions = [];
const functionsByKey = new Map();

function boxOf(id, [kind, name, file]) {
  const key = JSON.stringify([name, file, kind === "kernel" || kind === "thread" ? kind : ""]);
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
    sites.push({ box: sites[label[0]].box, line: label[1], source: data.labels[label[2]][1] });
  } else {
    sites.push(
      label[0] === "file" ? null : { box: boxOf(id, label), pid: label[3], tid: label[4] },
    );
  }
}

export const allBoxes = [...boxes.values()];
export const boxAt = (stack, index) => sites[stack.path[index]].box;

function decode(rows, isBase) {
  const pool = new Int32Array(rows.reduce((size, row) => size + row[2] + row.length - 3, 0));
  let end = 0;
  let previous = pool;
  return rows.map((row) => {
    const [weight, samples, shared] = row;
    const path = pool.subarray(end, end + shared + row.length - 3);
    for (let i = 0; i < path.length; i++) path[i] = i < shared ? previous[i] : row[i - shared + 3];
    end += path.length;
    previous = path;
    const waits = !isBase && sites[path.at(-1)].box.kind === "waiting";
    return {
      path,
      samples,
      weight: isBase ? 0 : weight,
      base: isBase ? weight : 0,
      waiting: waits ? weight : 0,
    };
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

// The processes and threads that can be chosen, heaviest first: { key, text, weight, has(site) }.
export function choicesOf(stacks) {
  const choices = new Map();
  const count = (key, weight, has) => {
    if (!choices.has(key)) choices.set(key, { key, has, weight: 0, parts: new Set() });
    choices.get(key).weight += weight;
    return choices.get(key);
  };
  const weights = new Map();
  for (const { path, weight } of stacks) weights.set(path[0], (weights.get(path[0]) ?? 0) + weight);
  for (const [id, weight] of [...weights].sort((a, b) => b[1] - a[1])) {
    const { box, pid, tid } = sites[id];
    const named = count(`name-${box.name}`, weight, (site) => site.box === box);
    named.text = `named ${box.name}`;
    named.parts.add(tid);
    if (!tid) continue;
    const thread = count(`tid-${tid}`, weight, (site) => site.tid === tid);
    const process = count(`pid-${pid}`, weight, (site) => site.pid === pid);
    thread.text ??= `thread ${tid} ${box.name}`;
    thread.process = process;
    if (!process.text || (tid === pid && !process.parts.has(tid)))
      process.text = `process ${pid} ${box.name}`;
    process.parts.add(tid);
  }
  const saysMore = ({ key, parts, process }) =>
    key.startsWith("pid-") || (process ?? { parts }).parts.size > 1 || parts.has(undefined);
  return [...choices.values()].filter(saysMore).sort((a, b) => b.weight - a.weight);
}
