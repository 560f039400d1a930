// What the colour of a box says.
export const MATCH_COLOR = "hsl(295 75% 72%)";

// For each kind of frame: the first hue, the range of hues, the saturation and the least lightness.
const PALETTE = {
  user: [8, 28, 90, 64],
  inlined: [44, 10, 85, 66],
  generated: [90, 45, 48, 62],
  kernel: [186, 28, 62, 66],
  waiting: [235, 0, 45, 76],
  rare: [40, 0, 6, 66],
  thread: [40, 0, 10, 76],
};

// A function keeps its colour from one graph to the next.
export function colorOf(kind, name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) % 9973;
  const [hue, range, saturation, lightness] = PALETTE[kind];
  return `hsl(${hue + (range * (hash % 97)) / 97} ${saturation}% ${lightness + (range ? hash % 9 : 2)}%)`;
}

// Red for what has grown and blue for what has shrunk, at full strength once doubled or halved.
export function changeColor({ weight, base }) {
  const change = Math.max(-1, Math.min(1, Math.log2(weight / base)));
  return `hsl(${change > 0 ? 4 : 212} ${85 * Math.abs(change) ** 0.5}% ${86 - 22 * Math.abs(change)}%)`;
}

// Pairs of a word and a colour.
export function legendOf(kinds, isComparison) {
  if (!isComparison) {
    return Object.keys(PALETTE)
      .filter((kind) => kinds.has(kind))
      .map((kind) => [kind, colorOf(kind, "a")]);
  }
  const changes = [
    ["halved", 0.5],
    ["unchanged", 1],
    ["doubled or new", 2],
  ];
  return changes.map(([word, weight]) => [word, changeColor({ weight, base: 1 })]);
}
