// The call tree. A node's children are worked out when they are first asked for, so only what is
// wide enough to be seen costs time.
import { addTo, boxAt, newSums } from "./stacks.js";

const ALL = { id: -1, kind: "thread", name: "all", file: "", fn: {} };

function newNode(box, parent, isInverted) {
  return {
    box,
    parent,
    isInverted,
    depth: parent ? parent.depth + 1 : 0,
    start: 0,
    stacks: [],
    ...newSums(),
  };
}

export function newTree(stacks, isInverted) {
  return stacks.reduce(addTo, { ...newNode(ALL, null, isInverted), stacks });
}

const byName = (a, b) => (a.box.name < b.box.name ? -1 : 1);
const byWeight = (a, b) => b.weight - a.weight || byName(a, b);

export function childrenOf(node) {
  if (node.children) return node.children;
  const { depth, isInverted } = node;
  const byBox = new Map();
  node.self = newSums();
  for (const stack of node.stacks) {
    if (stack.path.length === depth) {
      addTo(node.self, stack);
      continue;
    }
    const box = boxAt(stack, isInverted ? stack.path.length - 1 - depth : depth);
    if (!byBox.has(box)) byBox.set(box, newNode(box, node, isInverted));
    addTo(byBox.get(box), stack).stacks.push(stack);
  }
  node.children = [...byBox.values()].sort(isInverted ? byWeight : byName);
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
