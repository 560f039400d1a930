// The header and the footer, which say what is chosen.
import { collapsibles } from "./collapse.js";
import { CHOSEN_COLOR, legendOf } from "./colors.js";
import { byId, element } from "./dom.js";
import { allBoxes, data } from "./stacks.js";
import { DOT, percent, plural } from "./text.js";

const GRAPH_HELP = ["Click, or arrows and Enter, to zoom", "F for the function"];
const HELP = {
  flame: GRAPH_HELP,
  inverted: GRAPH_HELP,
  table: ["Click, or arrows, to choose", "G to find it in the graph"],
  around: ["Click, or arrows and Enter, to choose", "G to find it in the graph"],
  strip: ["Arrows move the start, with Shift the end", "PgUp and PgDn slide", "Enter to leave"],
};
const kinds = new Set(allBoxes.map(({ kind }) => kind));

export class Header {
  // `change(changes, gesture)` is given the members of the page's state that the user changed.
  constructor(change) {
    document.title = byId("title").textContent = data.about.title;
    byId("event").append(...data.profiles.map(({ name }) => new Option(name)));
    byId("event").hidden = data.profiles.length < 2;
    byId("event").onchange = ({ target }) =>
      change({ event: String(target.selectedIndex), zoom: "", invertedZoom: "" });
    byId("thread").onchange = ({ target }) => change({ thread: target.value });
    byId("search").oninput = ({ target }) => change({ search: target.value, partly: "" }, "search");
    for (const view of byId("views").children) view.onclick = () => change({ view: view.value });

    const [menu, list] = [byId("collapse"), byId("collapsible")];
    for (const { key, text, file } of collapsibles()) {
      const box = element("input", { type: "checkbox", value: key });
      list.append(element("label", { title: file }, box, ` ${text}`));
    }
    list.onchange = () =>
      change({
        collapse: [...list.querySelectorAll(":checked")].map((box) => box.value).join(","),
      });
    for (const type of ["click", "focusin"]) {
      document.addEventListener(type, ({ target }) => {
        if (!menu.contains(target)) menu.open = false;
      });
    }
  }

  showMenus({ profile, all, choices }) {
    const whole = all.reduce((sum, { weight }) => sum + weight, 0);
    const options = choices.map(
      ({ key, text, weight }) => new Option(`${text} (${percent(weight, whole)})`, key),
    );
    byId("thread").replaceChildren(new Option("All threads", ""), ...options);
    byId("thread").hidden = choices.length < 2;
    byId("event").selectedIndex = data.profiles.indexOf(profile);
  }

  showLegend({ scale }, chosen) {
    const legend = legendOf(kinds, scale.isComparison);
    if (chosen) legend.push(["chosen", CHOSEN_COLOR]);
    const swatch = (color) => element("i", { style: `background: ${color}` });
    byId("legend").replaceChildren(
      ...legend.flatMap(([word, color]) => [swatch(color), `${word} `]),
    );
  }

  showHelp({ view }, { times }) {
    const own = HELP[byId("strip").matches(":focus") ? "strip" : view];
    const common = [
      "1-4 views",
      times && "T time",
      "C collapse",
      "/ search",
      "N next",
      "Esc reset",
    ];
    const hints = [...own, ...common].filter(Boolean);
    byId("help").textContent = hints.map((hint) => hint.replaceAll(" ", "\u00a0")).join(DOT);
  }

  showChoices(state, { choice }) {
    for (const view of byId("views").children) view.ariaPressed = String(view.value === state.view);
    byId("thread").value = choice?.key ?? "";
    const boxes = [...byId("collapsible").querySelectorAll("input")];
    for (const box of boxes) box.checked = state.collapse.split(",").includes(box.value);
    const count = boxes.filter(({ checked }) => checked).length;
    byId("collapsed").textContent = count ? `Collapse (${count})` : "Collapse";
  }

  showMatches(state, { others, isBroken }, share) {
    if (byId("search").value !== state.search) byId("search").value = state.search;
    const verdict = isBroken ? "Broken pattern, and no name has it" : `${share} matched`;
    byId("matched").textContent = state.search ? verdict : "";
    byId("partly").hidden = !others;
    byId("partly").textContent = state.partly
      ? "Only that name"
      : `Add ${others} with it in the name`;
    byId("previous").hidden = byId("next").hidden = !state.search;
  }

  showSummary({ profile, scale, times, time, stretch, zooms }) {
    const { weight, samples, waiting, base } = scale.sums;
    const seconds = (slice) => `${(times.timeOf(slice) / 1e9).toFixed(3)} s`;
    byId("summary").textContent = [
      `${profile.name}: ${scale.amount(weight)} in ${plural(samples, scale.counted)}`,
      waiting && `${percent(waiting, weight)} waiting`,
      time && `from ${stretch.map(seconds).join(" to ")}`,
      scale.isComparison && !weight && "gone: only the base has it, so see the table",
      scale.isComparison && !base && "new: the base does not have it",
      scale.isComparison && !profile.byShare && base && `100% is the base's ${scale.amount(base)}`,
      ...zooms.map((node) => `zoomed to ${node.box.name}, ${scale.share(node.weight)}`),
    ]
      .filter(Boolean)
      .join(DOT);
  }

  openCollapse() {
    byId("collapse").open = true;
    byId("collapsible").querySelector("input").focus();
  }

  // Returns whether it was open.
  closeCollapse() {
    const wasOpen = byId("collapse").open;
    byId("collapse").open = false;
    if (wasOpen) byId("collapsed").focus();
    return wasOpen;
  }
}
