// What the tooltip says of a box.
import { sites } from "./stacks.js";
import { baseName, percent, plural } from "./text.js";
import { childrenOf, indexAt } from "./tree.js";

// Of this box alone: at another level of a recursion, the function may be on another line.
function hottestLine({ stacks, depth, shape }) {
  const weights = new Map();
  for (const stack of depth ? stacks : []) {
    const { place } = sites[stack.path[indexAt(stack, depth, shape)]];
    if (place) weights.set(place, (weights.get(place) ?? 0) + stack.weight);
  }
  const [hottest] = [...weights].sort((a, b) => b[1] - a[1]);
  return hottest ? `mostly at ${baseName(hottest[0])}` : "";
}

export function describeBox(node, scale) {
  const { name, kind, file } = node.box;
  const { weight, waiting } = node;
  childrenOf(node);
  node.line ??= hottestLine(node);
  const isMarked = ["kernel", "inlined", "generated"].includes(kind);
  const hasSelf = node.self.weight && !node.shape.isInverted && kind !== "waiting";
  return [
    isMarked ? `${name} (${kind})` : name,
    [file, node.line].filter(Boolean).join(", "),
    `${scale.share(weight)}: ${scale.amount(weight)} in ${plural(node.samples, scale.counted)}`,
    hasSelf && `${scale.share(node.self.weight)} in itself`,
    waiting && kind !== "waiting" && `${percent(waiting, weight)} of it waiting`,
    scale.isComparison && `was ${scale.was(node)}, so ${scale.change(node)}`,
  ]
    .filter(Boolean)
    .join("\n");
}
