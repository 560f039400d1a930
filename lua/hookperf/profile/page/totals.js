// Stacks added up by function, by the rules of the tool `top`.
import { addTo, boxAt, functionIds, functions, newSums, sites, withPath } from "./stacks.js";

// Every wait ends in the kernel's scheduler, so it is charged to the user code that asked for it.
function ownIndex(stack) {
  const last = stack.path.length - 1;
  if (!stack.waiting) return last;
  for (let i = last - 1; i > 0; i--) if (boxAt(stack, i).kind !== "kernel") return i;
  return last - 1;
}

const newRow = (key) => ({ key, self: newSums(), total: newSums(), last: null });

// A stack counts once in a total, however often it has the function or the line.
function count(row, stack, isOwn) {
  if (row.last !== stack) addTo(row.total, stack);
  if (isOwn) addTo(row.self, stack);
  row.last = stack;
}

function rowFor(rows, key) {
  if (!rows.has(key)) rows.set(key, newRow(key));
  return rows.get(key);
}

// Rows of { key, self, total }, where the key is a function.
export function totalsOf(stacks) {
  const rows = functions.map(newRow);
  for (const stack of stacks) {
    const { path } = stack;
    const own = ownIndex(stack);
    for (let i = 1; i <= own; i++) count(rows[functionIds[path[i]]], stack, i === own);
  }
  return rows.filter(({ last }) => last);
}

// Calls `visit(stack, first, last)` with the innermost run of a function's frames in each stack.
// So under recursion too its callers add up to its total, and its callees to what is not its own.
function eachCall(stacks, { id }, visit) {
  for (const stack of stacks) {
    const { path } = stack;
    let last = path.length - 1;
    while (last > 0 && functionIds[path[last]] !== id) last--;
    let first = last;
    while (first > 1 && functionIds[path[first - 1]] === id) first--;
    if (last > 0) visit(stack, first, last);
  }
}

// The stacks that have a function, cut into what leads to it and what follows it.
export function halvesOf(stacks, fn) {
  const [callers, callees] = [[], []];
  eachCall(stacks, fn, (stack, first, last) => {
    callers.push(withPath(stack, stack.path.subarray(0, first)));
    callees.push(withPath(stack, stack.path.subarray(last + 1)));
  });
  return { callers, callees };
}

// Rows for a function's callers and callees, heaviest first, and its lines, by their own weight.
export function surroundingsOf(stacks, fn) {
  const [callers, callees, lines] = [new Map(), new Map(), new Map()];
  const lineAt = [];
  eachCall(stacks, fn, (stack, first, last) => {
    const { path } = stack;
    count(rowFor(callers, boxAt(stack, first - 1).fn), stack);
    if (last + 1 < path.length) count(rowFor(callees, boxAt(stack, last + 1).fn), stack);
    const own = ownIndex(stack);
    for (let i = 1; i <= last; i++) {
      if (functionIds[path[i]] !== fn.id) continue;
      const { place, text } = sites[path[i]];
      lineAt[path[i]] ??= Object.assign(rowFor(lines, place ?? "?"), { text });
      count(lineAt[path[i]], stack, i === own);
    }
  });
  const order = (a, b) => b.self.weight - a.self.weight || b.total.weight - a.total.weight;
  const sorted = (rows) => [...rows.values()].sort(order);
  const hasLines = lines.size > Number(lines.has("?"));
  return {
    callers: sorted(callers),
    callees: sorted(callees),
    lines: hasLines ? sorted(lines) : [],
  };
}
