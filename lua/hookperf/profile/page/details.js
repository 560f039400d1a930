// Beside the table: the callers, callees and lines of the chosen function.
import { Layout } from "./columns.js";
import { button, element } from "./dom.js";
import { data } from "./stacks.js";
import { baseName } from "./text.js";
import { surroundingsOf } from "./totals.js";

const FIRST_ROWS = 12;
const MARGINS = 24;

function whyNoLines({ kind, file }, { isComparison }) {
  if (isComparison) return "the base is folded stacks, which have none";
  if (kind === "rare") return "this stands for stacks that the page had no room for";
  if (kind === "kernel") return "hookperf had no debug information for the kernel";
  if (kind === "generated" || kind === "runtime") return "its runtime gave only the name";
  if (!file) return "it is in no known file";
  const remedy = "Build it with -g, or install its debug package";
  return `${baseName(file)} has no debug information for it. ${remedy}`;
}

export class Details {
  // `onChoose(fn)` is told of another function, and `onShow(view)` where to show this one.
  constructor({ panel, onChoose, onShow }) {
    Object.assign(this, { panel, onChoose, onShow });
  }

  rowsOf(layout, row) {
    const made = layout.rowOf(row, this.onChoose);
    if (!row.text) return [made];
    const text = element("td", { className: "source", colSpan: layout.columns.length }, row.text);
    return [made, element("tr", {}, text)];
  }

  section(id, heading, names, rows, scale) {
    if (rows.length === 0) return [];
    const width = this.panel.clientWidth - MARGINS;
    const layout = new Layout(names, rows, { width, narrowest: 100, scale });
    const table = element("table", { id }, layout.columnGroup());
    const add = (some) => {
      const made = some.flatMap((row) => this.rowsOf(layout, row));
      for (const row of made) table.append(row);
      return made;
    };
    add(rows.slice(0, FIRST_ROWS));
    const rest = rows.slice(FIRST_ROWS);
    const more = button(`Show ${rest.length} more`, null, `more-${id}`);
    more.onclick = () => {
      const [first] = add(rest);
      if (first.tabIndex < 0) first.tabIndex = -1; // a line can take the focus only so
      first.focus();
      more.remove();
    };
    return [element("h3", {}, heading), table, ...(rest.length ? [more] : [])];
  }

  contentsOf(fn, stacks, scale) {
    const { callers, callees, lines } = surroundingsOf(stacks, fn);
    const title = [element("h2", {}, fn.name), element("p", {}, fn.file)];
    if (callers.length === 0) return [...title, element("p", {}, "It is in no chosen stack.")];
    const names = ["total", "name", scale.isComparison ? "totalChange" : "totalAmount"];
    const ofLines = ["self", "total", "line", "selfAmount"];
    const lacksSource = data.about.has_source && lines.every(({ text }) => text === undefined);
    const remark = !lines.length
      ? `No lines: ${whyNoLines(fn, scale)}.`
      : lacksSource && "No source: its file could not be read.";
    return [
      ...title,
      button("Find in the flame graph", () => this.onShow("flame"), "find"),
      button("Graph its callers and callees", () => this.onShow("around")),
      ...this.section("callers", "Called by", names, callers, scale),
      ...this.section("callees", "Calls", names, callees, scale),
      ...this.section("lines", "Hot lines (self, total)", ofLines, lines, scale),
      ...(remark ? [element("p", { id: "no-lines" }, remark)] : []),
    ];
  }

  show(fn, stacks, scale) {
    const { panel } = this;
    const hadFocus = panel.contains(document.activeElement);
    panel.replaceChildren(...(fn ? this.contentsOf(fn, stacks, scale) : []));
    if (hadFocus) (panel.querySelector("tr[tabindex]") ?? panel.querySelector("button"))?.focus();
  }
}
