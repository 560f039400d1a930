// Shorter stacks, on request. What is collapsed is named by keys, which are in the URL.
import { allBoxes, functionIds, sites, withPath } from "./stacks.js";
import { baseName } from "./text.js";

const LONGEST_CYCLE = 16;

// What a frame can be collapsed with: the kernel, or the other frames of its file.
const groups = new Map();
const fileOf = ({ kind, file }) => (kind === "kernel" ? "The kernel" : file);
for (const box of allBoxes) {
  const file = fileOf(box);
  const key = box.kind === "kernel" ? "kernel" : String(box.id);
  if (file && !groups.has(file)) groups.set(file, { key, file, text: baseName(file) });
}

// { key, text, file }
export function collapsibles() {
  const rank = ({ key }) => Number(key !== "kernel");
  const files = [...groups.values()];
  files.sort((a, b) => rank(a) - rank(b) || a.text.localeCompare(b.text));
  return [{ key: "recursion", text: "Recursion", file: "" }, ...files];
}

// Drops the first of two equal turns of a cycle that end at `end`, and gives the new end. No
// function leaves the stack and the leaf stays, so self and total remain what they were.
function dropTurn(pool, start, end) {
  const longest = Math.min(LONGEST_CYCLE, (end - start) >> 1);
  const last = functionIds[pool[end - 1]];
  for (let turn = 1; turn <= longest; turn++) {
    if (functionIds[pool[end - 1 - turn]] !== last) continue;
    let at = end - turn;
    while (at < end && functionIds[pool[at]] === functionIds[pool[at - turn]]) at++;
    if (at < end) continue;
    for (at = end - turn; at < end; at++) pool[at - turn] = pool[at];
    return end - turn;
  }
  return end;
}

// Of the frames in a row from a collapsed file, the one that was called stands for the rest.
export function collapse(stacks, keys) {
  if (keys.length === 0) return stacks;
  const chosen = [...groups.values()].filter(({ key }) => keys.includes(key));
  const groupOf = Int32Array.from(sites, (site) =>
    site ? chosen.indexOf(groups.get(fileOf(site.box))) : -1,
  );
  const hasRecursion = keys.includes("recursion");
  const pool = new Int32Array(stacks.reduce((size, { path }) => size + path.length, 0));
  let end = 0;
  return stacks.map((stack) => {
    const { path } = stack;
    const start = end;
    for (let i = 0; i < path.length; i++) {
      if (i > 0 && groupOf[path[i]] >= 0 && groupOf[path[i]] === groupOf[path[i - 1]]) continue;
      pool[end++] = path[i];
      if (hasRecursion) end = dropTurn(pool, start, end);
    }
    return end - start === path.length ? stack : withPath(stack, pool.subarray(start, end));
  });
}
