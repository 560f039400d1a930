// From the page's state to the stacks that the views show. Each step is redone only when what it
// depends on has changed.
import { collapse } from "./collapse.js";
import { Scale } from "./scale.js";
import { addTo, data, newSums, sites, stacksOf } from "./stacks.js";
import { choicesOf } from "./threads.js";
import { Times } from "./times.js";
import { follow, newTree, SHAPES } from "./tree.js";

// Calls `work` again only for other arguments than the last.
export function remembering(work) {
  let last;
  let result;
  return (...given) => {
    if (!last || given.some((value, index) => value !== last[index])) result = work(...given);
    last = given;
    return result;
  };
}

export const ZOOM_OF = { flame: "zoom", inverted: "invertedZoom" };

const opened = remembering((profile) => {
  const all = stacksOf(profile);
  const times = profile.times?.count > 1 ? new Times(profile.times, all) : null;
  return { all, times, choices: choicesOf(all) };
});
const collapsed = remembering((stacks, keys) => collapse(stacks, keys.split(",").filter(Boolean)));
const ofThreads = remembering((stacks, choice) =>
  choice ? stacks.filter(({ path }) => choice.has(sites[path[0]])) : stacks,
);
const during = remembering((stacks, times, time) =>
  time ? times.narrow(stacks, times.parse(time)) : stacks,
);
const scaleOf = remembering(
  (profile, stacks) => new Scale(profile, stacks.reduce(addTo, newSums())),
);

// A view has the stacks that the other graph is zoomed to, so each graph has two trees.
const [outerTrees, innerTrees] = [0, 1].map(() => ({
  flame: remembering((stacks) => newTree(stacks, SHAPES.flame)),
  inverted: remembering((stacks) => newTree(stacks, SHAPES.inverted)),
}));

function zoom(stacks, state) {
  const [other, own] = state.view === "inverted" ? ["flame", "inverted"] : ["inverted", "flame"];
  const route = state[ZOOM_OF[other]];
  const outer = route ? follow(outerTrees[other](stacks), route) : null;
  const root = innerTrees[own](outer?.stacks ?? stacks);
  const focus = follow(root, state[ZOOM_OF[own]]);
  return { root, focus, zooms: [outer, focus].filter((node) => node?.parent) };
}

export function select(state) {
  const profile = data.profiles[Number(state.event)] ?? data.profiles[0];
  const { all, times, choices } = opened(profile);
  const choice = choices.find(({ key }) => key === state.thread);
  const stretch = times?.parse(state.time);
  const time = times?.format(stretch);
  const stacks = during(ofThreads(collapsed(all, state.collapse), choice), times, time);
  const scale = scaleOf(profile, stacks);
  return { profile, all, times, choices, choice, stretch, time, scale, ...zoom(stacks, state) };
}
