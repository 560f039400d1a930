--- The flame graph's page. shelf/flame.lua puts the stacks in place of the marker.
return [==[
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Flame graph</title>
<style>
  :root { color-scheme: light dark; --paper: #fcfbf9; --ink: #24211d; --line: #d9d4cc; }
  @media (prefers-color-scheme: dark) {
    :root { --paper: #1c1b1a; --ink: #e9e5df; --line: #46423d; }
  }
  body { margin: 0; height: 100vh; display: flex; flex-direction: column;
         font: 13px system-ui, sans-serif; background: var(--paper); color: var(--ink); }
  header, footer { display: flex; flex-wrap: wrap; gap: 6px 14px; align-items: center;
                   padding: 8px 12px; }
  header { border-bottom: 1px solid var(--line); }
  footer { border-top: 1px solid var(--line); }
  h1 { margin: 0; font-size: 16px; }
  #summary, #help { flex: 1; opacity: .7; }
  #help { text-align: right; }
  input, button, select { font: inherit; padding: 3px 8px; }
  footer i { display: inline-block; width: 10px; height: 10px; margin-right: 5px; }
  main { flex: 1; min-height: 0; overflow: hidden auto; scrollbar-gutter: stable; }
  #extent { margin: 0 12px; }
  canvas { position: sticky; top: 0; display: block; }
  #tip { position: fixed; max-width: min(640px, 90vw); padding: 6px 9px; pointer-events: none;
         white-space: pre-line; overflow-wrap: anywhere; border-radius: 4px;
         background: var(--ink); color: var(--paper); }
  #tip::first-line { font-weight: bold; }
</style>
</head>
<body>
<header>
  <h1 id="title"></h1>
  <select id="event" aria-label="Event"></select>
  <span id="summary"></span>
  <span id="matched" role="status"></span>
  <input id="search" type="search" placeholder="Search (text or regex)" aria-label="Search">
  <button id="reset">Reset</button>
</header>
<main id="view"><div id="extent"><canvas id="graph"></canvas></div></main>
<footer>
  <span><i style="background: hsl(28 90% 66%)"></i>user</span>
  <span><i style="background: hsl(200 62% 70%)"></i>kernel</span>
  <span><i style="background: hsl(40 10% 78%)"></i>thread</span>
  <span id="help">Click to zoom &middot; / to search &middot; Esc to reset</span>
</footer>
<div id="tip" role="tooltip" hidden></div>
<script id="data" type="application/json">@DATA@</script>
<script>
"use strict";
// Names come from the recorded programs. They reach the page only as text, never as markup.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const view = byId("view"), canvas = byId("graph"), tip = byId("tip"), search = byId("search");
const pen = canvas.getContext("2d");
const ROW = 18, THINNEST = 0.25, MATCH_COLOR = "hsl(295 75% 72%)";

// A function keeps its colour from one graph to the next.
function colorOf(kind, name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) % 9973;
  const shade = hash % 97 / 97, light = 62 + hash % 11;
  if (kind === "thread") return "hsl(40 10% 78%)";
  return kind === "kernel" ? `hsl(${186 + 28 * shade} 62% ${light + 4}%)`
                           : `hsl(${8 + 40 * shade} 90% ${light}%)`;
}

const newLabel = ([kind, name, file]) => ({ kind, name, file, color: colorOf(kind, name) });
const labels = data.labels.map(newLabel);
const newNode = (label, parent) => ({
  label, parent, depth: parent ? parent.depth + 1 : 0,
  start: 0, weight: 0, self: 0, samples: 0, children: [],
});

let profile, root, focus, hovered, width, height;

// Calls `visit` on each node from `top` up, and on its children if that returns true.
function walk(top, visit) {
  for (const pending = [top]; pending.length > 0;) {
    const node = pending.pop();
    if (visit(node)) for (const child of node.children) pending.push(child);
  }
}

function buildTree(stacks) {
  const path = [newNode(newLabel(["thread", "all", ""]), null)];
  for (const [weight, samples, shared, ...rest] of stacks) {
    path.length = shared + 1;
    for (const id of rest) {
      const parent = path.at(-1), node = newNode(labels[id], parent);
      parent.children.push(node);
      path.push(node);
    }
    for (const node of path) {
      node.weight += weight;
      node.samples += samples;
    }
    path.at(-1).self += weight;
  }
  walk(path[0], node => {
    let start = node.start;
    node.children.sort((a, b) => a.label.name < b.label.name ? -1 : 1);
    for (const child of node.children) {
      child.start = start;
      start += child.weight;
    }
    return true;
  });
  return path[0];
}

function amount(weight) {
  if (!profile.isTime) return weight.toLocaleString("en");
  const units = [["s", 1e9], ["ms", 1e6], ["us", 1e3]];
  const [unit, size] = units.find(([, least]) => weight >= least) ?? ["ns", 1];
  return `${(weight / size).toLocaleString("en", { maximumSignificantDigits: 4 })} ${unit}`;
}

const share = weight => `${(100 * weight / (root.weight || 1)).toFixed(2)}%`;
const count = ({ samples }) =>
  `${samples.toLocaleString("en")} ${data.about.counted}${samples === 1 ? "" : "s"}`;
const isVisible = node => node.weight * width / focus.weight >= THINNEST;

// Where a node is on the canvas. Those below the focus span all of it.
function boxOf(node) {
  const scale = width / focus.weight, y = height - (node.depth + 1) * ROW - view.scrollTop;
  if (node.depth <= focus.depth) return { x: 0, y, w: width };
  return { x: (node.start - focus.start) * scale, y, w: node.weight * scale };
}

function paint(node) {
  const { x, y, w } = boxOf(node), { name, color, matches } = node.label;
  if (y < -ROW || y > view.clientHeight) return;
  pen.globalAlpha = node.depth < focus.depth ? 0.55 : 1;
  pen.fillStyle = matches ? MATCH_COLOR : color;
  pen.fillRect(x, y, w > 3 ? w - 1 : w, ROW - 1);
  if (node === hovered) pen.strokeRect(x + 0.5, y + 0.5, w - 2, ROW - 2);
  if (w < 28) return;
  const room = Math.floor((w - 8) / pen.measureText("m").width);
  pen.fillStyle = "#1d1a16";
  pen.fillText(name.length > room ? name.slice(0, room - 1) + "\u2026" : name, x + 4, y + ROW - 6);
}

function draw() {
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, view.clientHeight);
  pen.font = "11px ui-monospace, Menlo, Consolas, monospace";
  for (let node = focus.parent; node; node = node.parent) paint(node);
  walk(focus, node => isVisible(node) && (paint(node), true));
}

// The canvas is only as tall as the window, however deep the stacks. The bottom stays put.
function layOut() {
  const fromBottom = view.scrollHeight - view.scrollTop - view.clientHeight;
  let depth = 0;
  width = byId("extent").clientWidth;
  walk(focus, node => isVisible(node) && (depth = Math.max(depth, node.depth), true));
  height = Math.max((depth + 2) * ROW, view.clientHeight);
  byId("extent").style.height = `${height}px`;
  canvas.style.cssText = `width: ${width}px; height: ${view.clientHeight}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = view.clientHeight * devicePixelRatio;
  view.scrollTop = height - view.clientHeight - fromBottom;
  draw();
}

function nodeAt(event) {
  const depth = Math.floor((height - view.scrollTop - event.offsetY - 1) / ROW);
  const at = focus.start + event.offsetX / width * focus.weight;
  let node = focus;
  while (node && node.depth > depth) node = node.parent;
  while (node && node.depth < depth)
    node = node.children.find(child => at >= child.start && at < child.start + child.weight);
  return node;
}

function hover(node, event) {
  tip.hidden = !node;
  if (node) {
    tip.textContent = [
      node.label.name + (node.label.kind === "kernel" ? " (kernel)" : ""),
      node.label.file,
      `${share(node.weight)}: ${amount(node.weight)} in ${count(node)}`,
      node.self ? `${share(node.self)} in itself` : "",
    ].filter(Boolean).join("\n");
    tip.style.left = tip.style.top = 0;
    const left = Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8);
    const above = event.clientY - tip.offsetHeight - 12;
    tip.style.left = `${left}px`;
    tip.style.top = `${above > 0 ? above : event.clientY + 20}px`;
  }
  if (node !== hovered) {
    hovered = node;
    canvas.style.cursor = node ? "pointer" : "";
    draw();
  }
}

function zoom(node) {
  const zoomed = node === root ? "" : ` \u00b7 zoomed to ${node.label.name}, ${share(node.weight)}`;
  const whole = `${profile.name}: ${amount(root.weight)} in ${count(root)}`;
  byId("summary").textContent = whole + zoomed;
  focus = node;
  layOut();
}

// `operator[]` and `c++` are names before they are patterns. Lower case matches either case.
function matcherOf(text) {
  const flags = text === text.toLowerCase() ? "i" : "";
  let pattern = null;
  try { pattern = new RegExp(text, flags); } catch { /* it can still match as text */ }
  return name => (flags ? name.toLowerCase() : name).includes(text) || pattern?.test(name);
}

function highlight() {
  const text = search.value, matches = matcherOf(text);
  let total = 0;
  for (const label of labels) label.matches = text !== "" && matches(label.name);
  // A match inside a match is counted once.
  if (text) walk(root, node => !node.label.matches || (total += node.weight, false));
  byId("matched").textContent = text ? `${share(total)} matched` : "";
  draw();
}

function reset() {
  search.value = "";
  search.blur();
  zoom(root);
  highlight();
}

function show(index) {
  profile = data.profiles[index];
  root = buildTree(profile.stacks);
  zoom(root);
  highlight();
}

document.title = byId("title").textContent = data.about.title;
byId("event").append(...data.profiles.map(({ name }) => new Option(name)));
byId("event").hidden = data.profiles.length < 2;
byId("event").onchange = event => show(event.target.selectedIndex);
byId("reset").onclick = reset;
search.oninput = highlight;
view.onscroll = draw;
canvas.onmousemove = event => hover(nodeAt(event), event);
canvas.onmouseleave = () => hover(null);
canvas.onclick = event => {
  zoom(nodeAt(event) ?? focus);
  hover(null);
};
document.onkeydown = event => {
  const finds = event.key === "f" && (event.ctrlKey || event.metaKey);
  if (event.key === "Escape") {
    reset();
  } else if (finds || (event.key === "/" && event.target !== search)) {
    event.preventDefault();
    search.focus();
  }
};
show(0);
new ResizeObserver(layOut).observe(view);
</script>
</body>
</html>
]==]
