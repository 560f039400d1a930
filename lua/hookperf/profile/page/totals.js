// Stacks added up by function, for the table.
import { addTo, boxAt, functions, newSums, sites } from "./stacks.js";

// Every wait ends in the kernel's scheduler, so it is charged to the user code that asked for it.
function ownIndex(stack) {
  const leaf = stack.path.length - 1;
  for (let i = stack.waiting ? leaf - 1 : 0; i > 0; i--) {
    if (boxAt(stack, i).kind !== "kernel") return i;
  }
  return leaf;
}

// A stack counts once in a total, however often it has the function or the line.
function count(rows, key, stack, isOwn) {
  let row = rows.get(key);
  if (!row) {
    row = { key, self: newSums(), total: newSums(), last: null };
    rows.set(key, row);
  }
  if (row.last !== stack) addTo(row.total, stack);
  if (isOwn) addTo(row.self, stack);
  row.last = stack;
}

// Rows of { key, self, total }, where the key is a function.
export function totalsOf(stacks) {
  const rows = new Map();
  for (const stack of stacks) {
    const own = ownIndex(stack);
    const end = stack.path.length - (stack.waiting ? 1 : 0);
    for (let i = 1; i < end; i++) count(rows, boxAt(stack, i).fn, stack, i === own);
  }
  return [...rows.values()];
}

// The same kind of rows for a function's callers, its callees and its lines, heaviest first.
export function surroundingsOf(stacks, id) {
  const [callers, callees, lines] = [new Map(), new Map(), new Map()];
  const isInside = sites.map((site) => site?.box.fn === functions[id]);
  for (const stack of stacks) {
    const { path } = stack;
    for (let i = 1; i < path.length; i++) {
      if (!isInside[path[i]]) continue;
      const { source, line } = sites[path[i]];
      count(callers, boxAt(stack, i - 1).fn, stack);
      if (i + 1 < path.length) count(callees, boxAt(stack, i + 1).fn, stack);
      if (line) count(lines, `${source}:${line}`, stack, i === ownIndex(stack));
    }
  }
  const sorted = (rows) => [...rows.values()].sort((a, b) => b.total.weight - a.total.weight);
  return { callers: sorted(callers), callees: sorted(callees), lines: sorted(lines) };
}
