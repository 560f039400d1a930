// The controls, and the state that they share. All of the state is in the URL's fragment.
import { legendOf } from "./colors.js";
import { Graph } from "./graph.js";
import { allBoxes, boxAt, choicesOf, data, functions, sites, stacksOf } from "./stacks.js";
import { FunctionTable } from "./table.js";
import { amount, baseName, matcherOf, percent, plural, signedPercent } from "./text.js";
import { surroundingsOf } from "./totals.js";
import { childrenOf, follow, newTree, routeTo } from "./tree.js";

const byId = (id) => document.getElementById(id);
const FRESH = { view: "flame", event: "0", thread: "", search: "", zoom: "", fn: "", sort: "" };
const VIEW_KEYS = { 1: "flame", 2: "inverted", 3: "table" };
const DOT = " \u00b7 ";
const GRAPH_HELP = ["Click, or arrows and Enter, to zoom", "F for the function"];
const TABLE_HELP = ["Click, or arrows, to choose"];
const COMMON_HELP = ["1 2 3 for the views", "/ to search", "Esc to reset"];

let state = {};
let profile;
let choices;
let stacks;
let root;

const countOf = ({ samples }) => plural(samples, data.about.counted);

function hottestLine(node) {
  const { lines } = surroundingsOf(node.stacks, node.box.fn.id);
  return lines.length ? `mostly at ${baseName(lines[0].key)}` : "";
}

function describe(node) {
  const { name, kind, file } = node.box;
  const share = (weight) => percent(weight, root.weight);
  childrenOf(node);
  node.line ??= kind === "thread" ? "" : hottestLine(node);
  return [
    ["kernel", "inlined", "generated"].includes(kind) ? `${name} (${kind})` : name,
    [file, node.line].filter(Boolean).join(", "),
    `${share(node.weight)}: ${amount(profile, node.weight)} in ${countOf(node)}`,
    node.self.weight && !node.isInverted && kind !== "waiting"
      ? `${share(node.self.weight)} in itself`
      : "",
    node.waiting && kind !== "waiting" ? `${percent(node.waiting, node.weight)} of it waiting` : "",
    profile.base
      ? `was ${share(node.base)}, so ${signedPercent(node.weight - node.base, root.weight)}`
      : "",
  ]
    .filter(Boolean)
    .join("\n");
}

const graph = new Graph({
  view: byId("view"),
  extent: byId("extent"),
  canvas: byId("graph"),
  tip: byId("tip"),
  describe,
  onZoom: (node) => change({ zoom: routeTo(node) }),
});
const table = new FunctionTable({
  table: byId("functions"),
  more: byId("more"),
  details: byId("details"),
  onChange: (changes) => change(changes),
});

function showProfile() {
  profile = data.profiles[Number(state.event)] ?? data.profiles[0];
  choices = choicesOf(stacksOf(profile));
  const whole = stacksOf(profile).reduce((sum, { weight }) => sum + weight, 0);
  const options = choices.map(
    ({ key, text, weight }) => new Option(`${text} (${percent(weight, whole)})`, key),
  );
  byId("thread").replaceChildren(new Option("All threads", ""), ...options);
  byId("thread").hidden = choices.length < 2;
  byId("event").selectedIndex = data.profiles.indexOf(profile);
  byId("legend").replaceChildren();
  const kinds = new Set(allBoxes.map(({ kind }) => kind));
  for (const [word, color] of legendOf(kinds, Boolean(profile.base))) {
    const swatch = document.createElement("i");
    swatch.style.background = color;
    byId("legend").append(swatch, word);
  }
}

function chooseThreads() {
  const choice = choices.find(({ key }) => key === state.thread);
  byId("thread").value = choice?.key ?? "";
  stacks = stacksOf(profile).filter(({ path }) => !choice || choice.has(sites[path[0]]));
}

// A stack with several matches is counted once.
function showMatches() {
  const matches = matcherOf(state.search);
  for (const fn of functions) fn.matches = state.search !== "" && matches(fn.name);
  let weight = 0;
  for (const stack of state.search ? stacks : []) {
    if (stack.path.some((_, index) => boxAt(stack, index).fn.matches)) weight += stack.weight;
  }
  byId("search").value = state.search;
  byId("matched").textContent = state.search ? `${percent(weight, root.weight)} matched` : "";
}

function showSummary(focus) {
  byId("summary").textContent = [
    `${profile.name}: ${amount(profile, root.weight)} in ${countOf(root)}`,
    root.waiting ? `${percent(root.waiting, root.weight)} waiting` : "",
    focus === root ? "" : `zoomed to ${focus.box.name}, ${percent(focus.weight, root.weight)}`,
  ]
    .filter(Boolean)
    .join(DOT);
}

// Redoes only what depends on the members that differ.
function render(next) {
  const earlier = state;
  const differs = (...names) => names.some((name) => next[name] !== earlier[name]);
  const isTable = next.view === "table";
  state = next;
  if (differs("event")) showProfile();
  if (differs("event", "thread")) chooseThreads();
  if (differs("event", "thread", "view")) root = newTree(stacks, state.view === "inverted");
  if (differs("event", "thread", "search")) showMatches();

  for (const button of byId("views").children)
    button.ariaPressed = String(button.value === state.view);
  byId("help").textContent = [...(isTable ? TABLE_HELP : GRAPH_HELP), ...COMMON_HELP].join(DOT);
  byId("view").hidden = isTable;
  byId("table").hidden = !isTable;
  byId("tip").hidden ||= isTable;
  const focus = isTable ? root : follow(root, state.zoom);
  showSummary(focus);
  if (!isTable) graph.show(focus, Boolean(profile.base));
  else if (differs("event", "thread", "view", "search", "sort") || !state.fn)
    table.show(root, Boolean(profile.base), state);
  else table.select(functions[Number(state.fn)]);
}

// Back undoes a step, but not each letter of a search or each row that the arrows pass.
function change(changes) {
  const next = { ...state, ...changes };
  const given = Object.entries(next).filter(([name, value]) => value !== FRESH[name]);
  const isStep = ["view", "event", "thread", "zoom"].some((name) => next[name] !== state[name]);
  render(next);
  history[isStep ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams(given)}`);
}

function readFragment() {
  const given = new URLSearchParams(location.hash.slice(1));
  render(
    Object.fromEntries(
      Object.entries(FRESH).map(([name, value]) => [name, given.get(name) ?? value]),
    ),
  );
}

function reset() {
  byId("search").blur();
  change({ search: "", zoom: "", fn: "" });
}

// Returns whether the key means anything here.
function press({ key, target, ctrlKey, metaKey, altKey }) {
  const isModified = ctrlKey || metaKey || altKey;
  const isTyping = target.matches("input, select");
  const pointed = state.view !== "table" && graph.pointed?.box;
  if (key === "Escape") reset();
  else if (isModified ? key === "f" && !altKey : key === "/" && !isTyping) byId("search").focus();
  else if (key === "Enter" && target === byId("search")) target.blur();
  else if (isModified || isTyping || (key === "Enter" && target.matches("button"))) return false;
  else if (Object.hasOwn(VIEW_KEYS, key)) change({ view: VIEW_KEYS[key], zoom: "" });
  else if (key.toLowerCase() === "f" && pointed && pointed.kind !== "thread")
    change({ view: "table", fn: String(pointed.fn.id) });
  else if (state.view === "table") return table.press(key);
  else {
    if (key.startsWith("Arrow")) byId("graph").focus({ preventScroll: true });
    return graph.press(key);
  }
  return true;
}

document.title = byId("title").textContent = data.about.title;
byId("event").append(...data.profiles.map(({ name }) => new Option(name)));
byId("event").hidden = data.profiles.length < 2;
byId("event").onchange = ({ target }) => change({ event: String(target.selectedIndex), zoom: "" });
byId("thread").onchange = ({ target }) => change({ thread: target.value });
byId("search").oninput = ({ target }) => change({ search: target.value });
byId("reset").onclick = reset;
for (const button of byId("views").children)
  button.onclick = () => change({ view: button.value, zoom: "" });
document.onkeydown = (event) => {
  if (press(event)) event.preventDefault();
};
window.onpopstate = readFragment;
readFragment();
