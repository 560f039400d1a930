// The columns of the tables, and the rows that are made of them.
import { element } from "./dom.js";
import { isFunction } from "./stacks.js";
import { baseName, percent, shorten } from "./text.js";

const LETTER_WIDTH = 7.3;
const PADDING = 10;
const HEADING_LETTER_WIDTH = 8.6;
const LONGEST_WORD = 16;

// `value(row, scale)` is what a column sorts by, and `text(row, scale, room)` what it shows. The
// kind is the class of its cells. A share's value is also the length of its bar.
const shareOf = (heading, weightOf) => ({
  heading,
  kind: "share",
  value: (row, scale) => scale.partOf(weightOf(row)),
  text: (row, scale) => (weightOf(row) ? scale.share(weightOf(row)) : ""),
});
const amountOf = (heading, member) => ({
  heading,
  hasUnit: true,
  kind: "amount",
  value: (row) => row[member].weight,
  text: (row, scale) => (row[member].weight ? scale.amount(row[member].weight) : ""),
});
const changeOf = (heading, member) => ({
  heading,
  kind: "share",
  value: (row, scale) => Math.abs(scale.changeOf(row[member])),
  text: (row, scale) => (scale.changeOf(row[member]) ? scale.change(row[member]) : ""),
});
const wasOf = (heading, member) => ({
  heading,
  kind: "amount",
  value: (row) => row[member].base,
  text: (row, scale) => (row[member].base ? scale.was(row[member]) : ""),
});
const wordOf = (heading, kind, value, text = value) => ({
  heading,
  kind,
  value,
  text,
  isWord: true,
});
const fateOf = ({ total }) => (!total.base ? "new" : total.weight ? "" : "gone");

export const COLUMNS = {
  self: shareOf("Self", (row) => row.self.weight),
  total: shareOf("Total", (row) => row.total.weight),
  waiting: shareOf("Waiting", (row) => row.total.waiting),
  selfAmount: amountOf("Self", "self"),
  totalAmount: amountOf("Total", "total"),
  selfChange: changeOf("\u0394 Self", "self"),
  totalChange: changeOf("\u0394 Total", "total"),
  selfWas: wasOf("Self was", "self"),
  totalWas: wasOf("Total was", "total"),
  fate: wordOf("Fate", "fate", fateOf),
  file: wordOf("File", "file", ({ key }) => baseName(key.file)),
  name: wordOf(
    "Function",
    "name",
    ({ key }) => key.name,
    ({ key }, _, room) => shorten(key, room),
  ),
  line: wordOf(
    "Line",
    "name",
    ({ key }) => key,
    ({ key }) => baseName(key),
  ),
};

// As wide as its longest cell, so that no number is cut. 0 for the name, which takes the rest.
function widthOf(column, rows, scale) {
  if (column.kind === "name") return 0;
  const longest = rows.reduce((most, row) => Math.max(most, column.text(row, scale).length), 0);
  const letters = column.isWord ? Math.min(longest, LONGEST_WORD) : longest;
  const heading = headingOf(column, scale).length * HEADING_LETTER_WIDTH;
  return Math.ceil(Math.max(letters * LETTER_WIDTH, heading)) + PADDING;
}

export function headingOf({ heading, hasUnit }, { profile }) {
  const unit = profile.isTime ? "time" : profile.isBytes ? "size" : "count";
  return hasUnit ? `${heading} ${unit}` : heading;
}

export class Layout {
  // The name gets what the other columns leave of `width`. Where that is under `narrowest`, those
  // after it are reached by scrolling.
  constructor(names, rows, { width, narrowest, scale }) {
    Object.assign(this, { scale, columns: names.map((name) => COLUMNS[name]) });
    const widths = this.columns.map((column) => widthOf(column, rows, scale));
    const sum = (some) => some.reduce((a, b) => a + b, 0);
    const at = widths.indexOf(0);
    const least = Math.min(narrowest, width - sum(widths.slice(0, at)));
    widths[at] = Math.max(width - sum(widths), least, 100);
    this.widths = widths;
    this.room = Math.floor((widths[at] - PADDING) / LETTER_WIDTH);
  }

  columnGroup() {
    const columns = this.widths.map((width) => element("col", { style: `width: ${width}px` }));
    return element("colgroup", {}, ...columns);
  }

  cellOf({ kind, value, text, isWord }, row) {
    const { scale } = this;
    const cell = element("td", { className: kind }, text(row, scale, this.room));
    if (isWord) cell.title = value(row);
    if (kind === "share") cell.style.setProperty("--part", percent(value(row, scale), 1));
    return cell;
  }

  // `onChoose(fn)` is called for a row that is a function's.
  rowOf(row, onChoose) {
    const made = element("tr", {}, ...this.columns.map((column) => this.cellOf(column, row)));
    if (this.scale.isComparison) made.className = fateOf(row);
    if (isFunction(row.key)) {
      made.tabIndex = 0;
      made.onclick = () => onChoose(row.key);
      made.addEventListener("keydown", ({ key }) => key === "Enter" && made.click());
    }
    return made;
  }
}
