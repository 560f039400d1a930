// Which functions a search means, and where they are in a graph.
import { functionIds, functions } from "./stacks.js";
import { childrenOf, indexAt } from "./tree.js";

// `[libz.so.1]` and `f()` are names even where no function has them: as patterns they match much.
const LIKE_A_NAME = /^\[[^\]]*\]$|\(\)|\[\]/;

// A search is the first of these that finds something: a whole name, a part of names, a pattern.
// Lower case matches either case. `partly` skips the first; `others` is what that would add.
function interpret(text, partly) {
  const named = text ? functions.filter(({ kind }) => kind !== "thread") : [];
  const anyCase = text === text.toLowerCase();
  const holding = named.filter(({ name }) => (anyCase ? name.toLowerCase() : name).includes(text));
  const exact = holding.filter(({ name }) => name === text);
  const others = exact.length ? holding.length - exact.length : 0;
  if (exact.length && !partly) return { found: exact, others };
  if (holding.length || LIKE_A_NAME.test(text)) return { found: holding, others };
  try {
    const pattern = new RegExp(text, anyCase ? "i" : "");
    return { found: named.filter(({ name }) => pattern.test(name)), others };
  } catch {
    return { found: [], others, isBroken: true };
  }
}

// Sets `matches` of each function, and gives { found, others, isBroken }.
export function search(text, partly) {
  const result = interpret(text, partly);
  for (const fn of functions) fn.matches = false;
  for (const fn of result.found) fn.matches = true;
  return result;
}

function sitesIn(wanted) {
  const isWanted = new Uint8Array(functions.length);
  for (const { id } of wanted) isWanted[id] = 1;
  return functionIds.map((id) => isWanted[id]);
}

// A stack with several of the functions is counted once.
export function weightWith(stacks, wanted) {
  const isWanted = sitesIn(wanted);
  let sum = 0;
  for (const { path, weight } of stacks) {
    let i = path.length - 1;
    while (i > 0 && !isWanted[path[i]]) i--;
    if (i > 0) sum += weight;
  }
  return sum;
}

// Follows the branch with the most weight in hits first, and opens no branch without one.
function* hitsUnder(root, wanted) {
  const pending = [root];
  while (pending.length) {
    const node = pending.pop();
    if (wanted.has(node.box.fn)) yield node;
    const branches = childrenOf(node).map((child) => {
      let weight = 0;
      for (const stack of child.stacks) if (stack.deepestHit >= child.depth) weight += stack.weight;
      return { child, weight };
    });
    branches.sort((a, b) => a.weight - b.weight);
    for (const { child, weight } of branches) if (weight > 0) pending.push(child);
  }
}

// Steps through the boxes of some functions. Only the newest may be used: it marks the stacks.
export class Tour {
  constructor(root, wanted) {
    const isWanted = sitesIn(wanted);
    for (const stack of root.stacks) {
      let depth = stack.path.length;
      while (depth > 0 && !isWanted[stack.path[indexAt(stack, depth, root.shape)]]) depth--;
      stack.deepestHit = depth;
    }
    Object.assign(this, { root, wanted, rest: hitsUnder(root, new Set(wanted)), seen: [], at: -1 });
  }

  // The next box for 1, and the one before for -1. The first follows the last.
  step(way) {
    this.at = Math.max(this.at + way, 0);
    if (this.at === this.seen.length) {
      const { value } = this.rest.next();
      if (value) this.seen.push(value);
      else this.at = 0;
    }
    return this.seen[this.at];
  }
}
