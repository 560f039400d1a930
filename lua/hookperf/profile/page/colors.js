// What the colour of a box says.
export const MATCH_COLOR = "hsl(295 75% 72%)";
export const CHOSEN_COLOR = "hsl(280 70% 45%)";
export const BAR_COLOR = "hsl(235 45% 48%)"; // along a box, for the part of it that waited

// For each kind of frame: the first hue, the range of hues, the saturation and the least lightness.
const PALETTE = {
  user: [8, 28, 90, 64],
  inlined: [44, 10, 85, 66],
  generated: [90, 45, 48, 62],
  runtime: [320, 12, 80, 70],
  kernel: [172, 24, 55, 62],
  waiting: [235, 0, 45, 76],
  rare: [40, 0, 6, 66],
  thread: [40, 0, 10, 76],
};

// A function keeps its colour from one graph to the next.
export function colorOf(kind, name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) % 9973;
  const [hue, range, saturation, lightness] = PALETTE[kind];
  const tint = range ? hash % 9 : 2;
  return `hsl(${hue + (range * (hash % 97)) / 97} ${saturation}% ${lightness + tint}%)`;
}

// Red for what has grown and blue for what has shrunk, at full strength once doubled or halved.
export function changeColor(ratio) {
  const strength = Math.min(Math.abs(Math.log2(ratio)), 1);
  return `hsl(${ratio > 1 ? 4 : 212} ${85 * strength ** 0.5}% ${86 - 22 * strength}%)`;
}

// Pairs of a word and a colour.
export function legendOf(kinds, isComparison) {
  if (!isComparison) {
    const shown = Object.keys(PALETTE).filter((kind) => kinds.has(kind));
    const bar = `linear-gradient(${BAR_COLOR} 3px, transparent 0)`;
    return [
      ...shown.map((kind) => [kind, colorOf(kind, "a")]),
      ...(kinds.has("waiting") ? [["part that waited", bar]] : []),
    ];
  }
  const changes = [
    ["halved", 0.5],
    ["unchanged", 1],
    ["doubled or new", 2],
  ];
  return changes.map(([word, ratio]) => [word, changeColor(ratio)]);
}
