// The table of functions.
import { COLUMNS, headingOf, Layout } from "./columns.js";
import { button, byId, element } from "./dom.js";
import { plural } from "./text.js";
import { totalsOf } from "./totals.js";

const MOST_ROWS = 500;
const NARROWEST_NAME = 180;
const NARROW = 500;
const OF_WAITS =
  "A wait counts for the user code that asked for it. What lies above that is only in the graphs.";

function namesOf({ isComparison, sums }, isNarrow) {
  const amounts = ["selfAmount", "totalAmount"];
  const earlier = ["fate", "selfWas", "totalWas"];
  const changes = ["selfChange", "totalChange", "name", ...earlier];
  if (isComparison && isNarrow) return [...changes, "self", "total", ...amounts];
  if (isComparison) return ["self", "total", ...changes, ...amounts];
  return ["self", "total", ...(sums.waiting ? ["waiting"] : []), "name", ...amounts, "file"];
}

// A slower function gains in self, or in total if the time is in what it calls, so both count.
const BY_CHANGE = {
  value: (row, scale) =>
    COLUMNS.selfChange.value(row, scale) + COLUMNS.totalChange.value(row, scale),
};

export class FunctionTable {
  // `onChange(changes, gesture)` is given the members of the page's state that the user changed.
  constructor({ table, more, onChange }) {
    Object.assign(this, { table, more, onChange });
  }

  sorterOf(name, order, scale) {
    const { kind, isWord } = COLUMNS[name];
    const id = `sort-${name}`;
    const sort = () => {
      this.onChange({ sort: order === name ? `-${name}` : name });
      byId(id).focus();
    };
    const isReversed = order === `-${name}`;
    const direction = Boolean(isWord) === isReversed ? "descending" : "ascending";
    const ariaSort = order === name || isReversed ? direction : null;
    const text = headingOf(COLUMNS[name], scale);
    return element("th", { className: kind, ariaSort }, button(text, sort, id));
  }

  // The rows that a search leaves, in order. Of the state it reads `sort` and `search`.
  rank(stacks, scale, state) {
    if (stacks !== this.stacks) Object.assign(this, { stacks, totals: totalsOf(stacks) });
    const usual = scale.isComparison ? "" : "self";
    const order = namesOf(scale).includes(state.sort.replace(/^-/, "")) ? state.sort : usual;
    const { value, isWord } = COLUMNS[order.replace(/^-/, "")] ?? BY_CHANGE;
    const sign = (order.startsWith("-") ? -1 : 1) * (isWord ? 1 : -1);
    const rows = this.totals.filter(({ key }) => !state.search || key.matches);
    for (const row of rows) row.rank = value(row, scale);
    rows.sort(
      (a, b) =>
        sign * (Number(a.rank > b.rank) - Number(a.rank < b.rank)) ||
        b.total.weight - a.total.weight,
    );
    return { rows, order };
  }

  show(stacks, scale, state) {
    const { rows, order } = this.rank(stacks, scale, state);
    const width = this.table.parentElement.clientWidth;
    const names = namesOf(scale, width < NARROW);
    const choose = ({ id }) => this.onChange({ fn: String(id) });
    const hadFocus = this.body?.contains(document.activeElement);
    this.rows = rows.slice(0, MOST_ROWS);
    const layout = new Layout(names, this.rows, { width, narrowest: NARROWEST_NAME, scale });
    this.body = element("tbody", {}, ...this.rows.map((row) => layout.rowOf(row, choose)));
    const headings = element("tr", {}, ...names.map((name) => this.sorterOf(name, order, scale)));
    this.table.replaceChildren(layout.columnGroup(), element("thead", {}, headings), this.body);
    if (hadFocus) this.body.rows[0]?.focus({ preventScroll: true });
    const rest = rows.length - MOST_ROWS;
    this.more.textContent = [
      rest > 0 ? `Search to find the other ${plural(rest, "function")}.` : "",
      scale.sums.waiting ? OF_WAITS : "",
    ].join(" ");
  }

  select(fn) {
    this.selected = this.rows.findIndex(({ key }) => key === fn);
    for (const [index, row] of [...this.body.rows].entries()) {
      row.ariaSelected = String(index === this.selected);
      row.tabIndex = index === Math.max(this.selected, 0) ? 0 : -1;
    }
    const row = this.body.rows[this.selected];
    if (this.body.contains(document.activeElement)) row?.focus({ preventScroll: true });
    row?.cells[0].scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  step(way) {
    const row = this.rows[this.selected + way];
    if (row) this.onChange({ fn: String(row.key.id) }, "row");
  }

  // Returns whether the key means anything here.
  press(key) {
    const way = { ArrowUp: -1, ArrowDown: 1 }[key];
    if (way) this.step(way);
    return Boolean(way);
  }
}
