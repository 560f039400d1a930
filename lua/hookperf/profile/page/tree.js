// The call tree. A node's children are worked out when they are first asked for, so only what is
// wide enough to be seen costs time.
import { addTo, boxAt, newSums } from "./stacks.js";

const ALL = { id: -1, kind: "thread", name: "all", file: "", fn: {} };

// A tree may read its stacks from the leaf, and may hang from the top of the window.
export const SHAPES = {
  flame: { isInverted: false, hangs: false },
  inverted: { isInverted: true, hangs: true },
  callers: { isInverted: true, hangs: false },
  callees: { isInverted: false, hangs: true },
};

function newNode(box, parent, shape) {
  return {
    box,
    parent,
    shape,
    depth: parent ? parent.depth + 1 : 0,
    start: 0,
    stacks: [],
    ...newSums(),
  };
}

export function newTree(stacks, shape, box = ALL) {
  return stacks.reduce(addTo, Object.assign(newNode(box, null, shape), { stacks }));
}

// Where in a stack's path the frame is that a tree draws at that depth.
export const indexAt = (stack, depth, { isInverted }) =>
  isInverted ? stack.path.length - depth : depth - 1;

const byName = (a, b) => (a.box.name < b.box.name ? -1 : 1);
const byWeight = (a, b) => b.weight - a.weight || byName(a, b);

export function childrenOf(node) {
  if (node.children) return node.children;
  const { depth, shape } = node;
  const byBox = new Map();
  node.self = newSums();
  for (const stack of node.stacks) {
    if (stack.path.length === depth) {
      addTo(node.self, stack);
      continue;
    }
    const box = boxAt(stack, indexAt(stack, depth + 1, shape));
    let child = byBox.get(box);
    if (!child) {
      child = newNode(box, node, shape);
      byBox.set(box, child);
    }
    addTo(child, stack).stacks.push(stack);
  }
  node.children = [...byBox.values()].sort(shape === SHAPES.flame ? byName : byWeight);
  let start = node.start;
  for (const child of node.children) {
    child.start = start;
    start += child.weight;
  }
  return node.children;
}

// The ids of the boxes from the root to a node, which outlast the tree.
export function routeTo(node) {
  const route = [];
  for (let at = node; at.parent; at = at.parent) route.push(at.box.id);
  return route.reverse().join(".");
}

// Goes as far along a route as this tree allows.
export function follow(root, route) {
  let node = root;
  for (const id of route.split(".")) {
    const next = childrenOf(node).find(({ box, weight }) => weight > 0 && String(box.id) === id);
    if (!next) break;
    node = next;
  }
  return node;
}
