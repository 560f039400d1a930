// The table of functions, and beside it the callers, callees and lines of the chosen one.
import { functions } from "./stacks.js";
import { baseName, percent, plural, shorten, signedPercent } from "./text.js";
import { surroundingsOf, totalsOf } from "./totals.js";

const MOST_ROWS = 500;
const MOST_NEIGHBOURS = 12;
const LETTER_WIDTH = 7.3;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A column gives a row's value, and either `text` for a word or `format` for a share.
const COLUMNS = {
  self: { heading: "Self", format: percent, value: (row) => row.self.weight },
  total: { heading: "Total", format: percent, value: (row) => row.total.weight },
  waiting: { heading: "Waiting", format: percent, value: (row) => row.total.waiting },
  selfChange: {
    heading: "\u0394 Self",
    format: signedPercent,
    value: ({ self }) => self.weight - self.base,
  },
  totalChange: {
    heading: "\u0394 Total",
    format: signedPercent,
    value: ({ total }) => total.weight - total.base,
  },
  name: {
    heading: "Function",
    value: ({ key }) => key.name,
    text: ({ key }, room) => shorten(key, room),
  },
  file: {
    heading: "File",
    value: ({ key }) => baseName(key.file),
    text: ({ key }) => baseName(key.file),
  },
};
const LINE = { value: ({ key }) => key, text: ({ key }) => baseName(key) };

export class FunctionTable {
  // `onChange` is given the members of the page's state that the user has changed.
  constructor({ table, more, details, onChange }) {
    Object.assign(this, { table, more, details, onChange });
  }

  cellOf(name, row, room) {
    const column = COLUMNS[name] ?? LINE;
    const value = column.value(row);
    if (column.text) {
      return element(
        "td",
        { className: name === "file" ? name : "name", title: value },
        column.text(row, room),
      );
    }
    const cell = element(
      "td",
      { className: "share" },
      value ? column.format(value, this.whole) : "",
    );
    cell.style.setProperty("--part", percent(Math.abs(value), this.whole));
    return cell;
  }

  rowOf(names, row, room) {
    const made = element("tr", {}, ...names.map((name) => this.cellOf(name, row, room)));
    if (row.key.name !== undefined && row.key.kind !== "thread" && row.key.kind !== "waiting") {
      made.tabIndex = 0;
      made.onclick = () => this.onChange({ fn: String(row.key.id) });
      made.onkeydown = (event) => event.key === "Enter" && made.click();
    }
    return made;
  }

  headingOf(name, order) {
    const { heading, text } = COLUMNS[name];
    const isReversed = order === `-${name}`;
    const button = element("button", { type: "button", id: `sort-${name}` }, heading);
    button.onclick = () => {
      this.onChange({ sort: order === name ? `-${name}` : name });
      document.getElementById(button.id).focus();
    };
    const direction = Boolean(text) === isReversed ? "descending" : "ascending";
    const ariaSort = order === name || isReversed ? direction : null;
    return element("th", { className: text ? name : "share", ariaSort }, button);
  }

  // `root` has the stacks and their sums. Of the state it reads `sort`, `search` and `fn`.
  show(root, isComparison, state) {
    if (root.stacks !== this.stacks) this.totals = totalsOf(root.stacks);
    Object.assign(this, { stacks: root.stacks, whole: root.weight });

    const extra = isComparison ? ["selfChange", "totalChange"] : root.waiting ? ["waiting"] : [];
    const names = ["self", "total", ...extra, "name", ...(isComparison ? [] : ["file"])];
    const usual = isComparison ? "selfChange" : "self";
    const order = names.includes(state.sort.replace(/^-/, "")) ? state.sort : usual;
    const { value, text } = COLUMNS[order.replace(/^-/, "")];
    const sign = (order.startsWith("-") ? -1 : 1) * (text ? 1 : -1);
    const rows = this.totals.filter(({ key }) => !state.search || key.matches);
    rows.sort(
      (a, b) =>
        sign * (Number(value(a) > value(b)) - Number(value(a) < value(b))) ||
        b.total.weight - a.total.weight,
    );

    const width = this.table.parentElement.clientWidth * (isComparison ? 1 : 0.78);
    const room = Math.max(Math.floor((width - 78 * (2 + extra.length) - 20) / LETTER_WIDTH), 12);
    this.rows = rows.slice(0, MOST_ROWS);
    this.body = element("tbody", {}, ...this.rows.map((row) => this.rowOf(names, row, room)));
    const headings = element("tr", {}, ...names.map((name) => this.headingOf(name, order)));
    this.table.replaceChildren(element("thead", {}, headings), this.body);
    this.more.textContent =
      rows.length > MOST_ROWS
        ? `Search to find the other ${plural(rows.length - MOST_ROWS, "function")}.`
        : "";
    this.select(functions[Number.parseInt(state.fn, 10)] ?? this.rows[0]?.key);
  }

  select(fn) {
    const hadFocus = this.details.contains(document.activeElement);
    this.selected = this.rows.findIndex(({ key }) => key === fn);
    for (const [index, row] of [...this.body.rows].entries()) {
      row.ariaSelected = String(index === this.selected);
      row.tabIndex = index === Math.max(this.selected, 0) ? 0 : -1;
    }
    this.body.rows[this.selected]?.scrollIntoView({ block: "nearest" });
    this.details.replaceChildren(...(fn ? this.detailsOf(fn) : []));
    if (hadFocus) this.details.querySelector("tr[tabindex]")?.focus();
  }

  detailsOf(fn) {
    const { callers, callees, lines } = surroundingsOf(this.stacks, fn.id);
    const room = Math.max(Math.floor((this.details.clientWidth - 125) / LETTER_WIDTH), 12);
    const section = (id, heading, names, rows) => {
      const shown = rows.slice(0, MOST_NEIGHBOURS).map((row) => this.rowOf(names, row, room));
      const rest =
        rows.length > shown.length
          ? [element("p", {}, `and ${rows.length - shown.length} more`)]
          : [];
      return rows.length
        ? [element("h3", {}, heading), element("table", { id }, ...shown), ...rest]
        : [];
    };
    return [
      element("h2", {}, fn.name),
      element("p", {}, fn.file),
      ...section("callers", "Called by", ["total", "name"], callers),
      ...section("callees", "Calls", ["total", "name"], callees),
      ...section("lines", "Hot lines (self, total)", ["self", "total", "line"], lines),
    ];
  }

  // Returns whether the key means anything here.
  press(key) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[key];
    const row = step && this.rows[this.selected + step];
    if (row) this.onChange({ fn: String(row.key.id) });
    return Boolean(step);
  }
}
