// Puts the views together, and hands out the keys.
import { Details } from "./details.js";
import { byId } from "./dom.js";
import { Graph } from "./graph.js";
import { Header } from "./header.js";
import { search, Tour, weightWith } from "./search.js";
import { remembering, select, ZOOM_OF } from "./selection.js";
import { functions, isFunction } from "./stacks.js";
import { Address } from "./state.js";
import { Strip } from "./strip.js";
import { FunctionTable } from "./table.js";
import { keyInMenu } from "./threads.js";
import { describeBox } from "./tooltip.js";
import { halvesOf } from "./totals.js";
import { newTree, routeTo, SHAPES } from "./tree.js";

const VIEW_KEYS = { 1: "flame", 2: "inverted", 3: "table", 4: "around" };
const WIDE_ENOUGH = 0.01; // of the graph, for a box that a search steps to

let state;
let selection;
let matches;
let chosen; // the function, which is the table's first unless the user chose one
let tour;

const address = new Address(render);
const change = (changes, gesture) => address.change(changes, gesture);
const isGraph = () => Object.hasOwn(ZOOM_OF, state.view);
const choose = (fn) => isFunction(fn) && change({ fn: String(fn.id) });

function newGraph(id, onZoom) {
  const describe = (node) => describeBox(node, selection.scale);
  return new Graph({ view: byId(id), tip: byId("tip"), describe, onZoom });
}

const header = new Header(change);
const graph = newGraph("view", (node) => change({ [ZOOM_OF[state.view]]: routeTo(node) }));
const [above, below] = ["above", "below"].map((id) => newGraph(id, ({ box }) => choose(box.fn)));
const table = new FunctionTable({ table: byId("functions"), more: byId("more"), onChange: change });
const details = new Details({ panel: byId("details"), onChoose: choose, onShow: showChosen });
const strip = new Strip({
  strip: byId("strip"),
  list: byId("lanes"),
  axis: byId("axis"),
  onChange: change,
});

const showProfile = remembering(() => {
  header.showMenus(selection);
  strip.setTimes(selection.times, (key) => keyInMenu(selection.choices, key));
});
const showStrip = remembering((_, __, thread) => strip.show(selection.stretch, thread));
const find = remembering(search);
const weightFound = remembering(weightWith);
const showTable = remembering((stacks, scale) => table.show(stacks, scale, state));
const showDetails = remembering((fn, stacks, scale) => details.show(fn, stacks, scale));
const treesAround = remembering((fn, stacks) => {
  const { callers, callees } = halvesOf(stacks, fn);
  const box = { ...fn, fn };
  return [newTree(callers, SHAPES.callers, box), newTree(callees, SHAPES.callees, box)];
});

function showView(given) {
  const { focus, scale } = selection;
  const { stacks } = focus;
  chosen = given;
  if (isGraph()) {
    graph.show(focus, scale, given);
  } else if (state.view === "table") {
    showTable(stacks, scale, matches, state.sort, innerWidth);
    chosen ??= table.rows[0]?.key;
    table.select(chosen);
    showDetails(chosen, stacks, scale, innerWidth);
  } else {
    chosen ??= table.rank(stacks, scale, state).rows[0]?.key;
    byId("around").hidden = !chosen;
    if (!chosen) return;
    const [callers, callees] = treesAround(chosen, stacks);
    above.show(callers, scale, chosen);
    below.show(callees, scale, chosen);
  }
}

function render(next) {
  const view = Object.values(VIEW_KEYS).includes(next.view) ? next.view : "flame";
  if (view !== state?.view) for (const each of [graph, above, below]) each.point(null);
  state = { ...next, view };
  selection = select(state);
  matches = find(state.search, state.partly);
  const { profile, scale, root, focus, choice, time } = selection;
  const named = functions[Number.parseInt(state.fn, 10)];
  const given = isFunction(named) ? named : undefined;
  const weight = state.search ? weightFound((isGraph() ? root : focus).stacks, matches.found) : 0;

  showProfile(profile);
  showStrip(profile, time, choice?.key ?? "");
  header.showChoices(state, selection);
  header.showMatches(state, matches, scale.share(weight));
  header.showSummary(selection);
  header.showLegend(selection, given);
  header.showHelp(state, selection);
  byId("view").hidden = !isGraph();
  byId("table").hidden = view !== "table";
  byId("around").hidden = view !== "around";
  showView(given);
}

// Marks the next box of some functions, and zooms so that it can be seen.
function stepTo(wanted, way) {
  const { root, focus } = selection;
  const isSame =
    wanted.length === tour?.wanted.length && wanted.every((fn, i) => fn === tour.wanted[i]);
  if (tour?.root !== root || !isSame) tour = new Tour(root, wanted);
  const node = tour.step(way);
  if (!node) return;
  const around = [];
  for (let at = node; at && node.weight >= WIDE_ENOUGH * at.weight; at = at.parent) around.push(at);
  if (!around.includes(focus)) change({ [ZOOM_OF[state.view]]: routeTo(around.at(-1)) }, "step");
  graph.reveal(node);
}

function stepMatch(way) {
  if (state.view === "table") return table.step(way);
  if (!isGraph()) change({ view: "flame" }, "step");
  stepTo(state.search || !chosen ? matches.found : [chosen], way);
}

function showChosen(view) {
  if (!chosen) return;
  change({ view, fn: String(chosen.id) }, "step");
  if (view === "flame") stepTo([chosen], 1);
  else byId("caller-graph").focus({ preventScroll: true });
}

function reset() {
  byId("search").blur();
  change({ search: "", partly: "", zoom: "", invertedZoom: "", fn: "", time: "" });
}

// Of the two graphs around a function, an arrow leads from the root of one into the other.
function graphFor(key, target) {
  if (isGraph()) return graph;
  const own = target === below.canvas ? below : above;
  return own.pointed?.parent ? own : ({ ArrowUp: above, ArrowDown: below }[key] ?? own);
}

// The keys that work in every view. Returns whether the key is one.
function pressLetter(key) {
  const pointed = [graph, above, below].find((each) => each.pointed)?.pointed.box.fn;
  const letter = key.toLowerCase();
  if (Object.hasOwn(VIEW_KEYS, key)) change({ view: VIEW_KEYS[key] });
  else if (key === "/") byId("search").focus();
  else if (letter === "n") stepMatch(key === "N" ? -1 : 1);
  else if (letter === "t") byId("strip").focus();
  else if (letter === "c") header.openCollapse();
  else if (letter === "g") showChosen("flame");
  else if (letter === "f" && isFunction(pointed)) change({ view: "table", fn: String(pointed.id) });
  else return false;
  return true;
}

// Returns whether the key means anything here. Any other is the browser's.
function press({ key, target, ctrlKey, metaKey, altKey, shiftKey }) {
  const isModified = ctrlKey || metaKey || altKey;
  if (key === "Escape") header.closeCollapse() || reset();
  else if (isModified && key === "f" && !altKey) byId("search").focus();
  else if (key === "Enter" && target.matches("#search, #strip")) {
    target.blur();
    if (target.id === "search" && state.search && isGraph()) stepMatch(1);
  } else if (isModified || target.matches("#search, select")) return false;
  else if (pressLetter(key)) return true;
  else if (target.id === "strip") return strip.press(key, shiftKey);
  else if (key === "Enter" && target.matches("button, summary, input, tr")) return false;
  else if (state.view === "table") return !target.closest("aside") && table.press(key);
  else return Boolean(isGraph() || chosen) && graphFor(key, target).press(key);
  return true;
}

byId("reset").onclick = reset;
byId("previous").onclick = () => stepMatch(-1);
byId("next").onclick = () => stepMatch(1);
byId("partly").onclick = () => change({ partly: state.partly ? "" : "1" });
byId("search").onblur = () => address.endGesture();
byId("strip").onfocus = byId("strip").onblur = () => header.showHelp(state, selection);
document.onkeydown = (event) => {
  if (press(event)) event.preventDefault();
};
window.onresize = () => state.view === "table" && render(state);
address.read();
