// The graph, on a canvas that is only as tall as the window however deep the stacks are.
import { BAR_COLOR, CHOSEN_COLOR, changeColor, colorOf, MATCH_COLOR } from "./colors.js";
import { onThemeChange, themeColor } from "./dom.js";
import { shorten } from "./text.js";
import { childrenOf } from "./tree.js";

const ROW = 18;
const THINNEST = 0.5;
const FEWEST_LETTERS = 4;
const TRUNK = 0.9;
const ALMOST_ALL = 0.95; // even a sleep takes some time on a CPU
const WAITING_COLOR = colorOf("waiting", "");

export class Graph {
  // `describe(node)` gives a tooltip's text, and `onZoom(node)` is told what the user chose.
  constructor({ view, tip, describe, onZoom }) {
    const extent = view.firstElementChild;
    const canvas = extent.firstElementChild;
    Object.assign(this, {
      view,
      extent,
      canvas,
      tip,
      describe,
      onZoom,
      pointed: null,
      pen: canvas.getContext("2d"),
    });
    view.onscroll = () => this.draw();
    canvas.onmousemove = (event) => this.point(this.nodeAt(event), event.clientX, event.clientY);
    canvas.onmouseleave = () => this.point(null);
    canvas.onblur = () => this.point(null);
    canvas.onclick = (event) => onZoom(this.nodeAt(event) ?? this.focus);
    onThemeChange(() => this.focus && this.draw());
    new ResizeObserver(() => this.focus && view.clientHeight && this.layOut()).observe(view);
  }

  // `chosen` is a function to pick out, if any.
  show(focus, scale, chosen) {
    const hasMoved = focus !== this.focus;
    Object.assign(this, { focus, scale, chosen });
    this.layOut();
    if (hasMoved) {
      this.point(null);
      const top = this.topOf(Math.max(this.firstTelling().depth - 3, 0));
      this.view.scrollTop = top - (focus.shape.hangs ? 0 : this.view.clientHeight - ROW);
    }
  }

  // The focus, unless a third of the window would go to callers that almost all stacks share.
  firstTelling() {
    const { focus, view } = this;
    const fork = this.nodes.findLast(
      ({ depth, weight }) => depth >= focus.depth && weight >= TRUNK * focus.weight,
    );
    if (!focus.parent && focus.box.kind !== "thread") return focus; // the chosen function
    return (fork.depth - focus.depth) * ROW > view.clientHeight / 3 ? fork : focus;
  }

  isVisible(node) {
    return (node.weight * this.width) / this.focus.weight >= THINNEST;
  }

  // Keeps the edge where the root is in its place.
  layOut() {
    const { view, canvas, extent, focus } = this;
    // After a resize the view has its new height already, and the canvas still has the old one.
    const below = view.scrollHeight - view.scrollTop;
    const fromBottom = below - view.clientHeight < 1 ? 0 : below - canvas.clientHeight;
    this.width = extent.clientWidth;
    this.nodes = [focus];
    for (const node of this.nodes) {
      for (const child of childrenOf(node)) if (this.isVisible(child)) this.nodes.push(child);
    }
    this.height = Math.max((this.nodes.at(-1).depth + 2) * ROW, view.clientHeight);
    for (let node = focus.parent; node; node = node.parent) this.nodes.push(node);
    extent.style.height = `${this.height}px`;
    canvas.style.cssText = `width: ${this.width}px; height: ${view.clientHeight}px`;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = view.clientHeight * devicePixelRatio;
    if (!focus.shape.hangs) view.scrollTop = this.height - view.clientHeight - fromBottom;
    this.draw();
  }

  topOf(depth) {
    return this.focus.shape.hangs ? depth * ROW + 4 : this.height - (depth + 1) * ROW;
  }

  // Where a node is on the canvas. The focus and its callers span all of it.
  placeOf(node) {
    const { focus, width } = this;
    const y = this.topOf(node.depth) - this.view.scrollTop;
    if (node.depth <= focus.depth) return { x: 0, y, w: width };
    const scale = width / focus.weight;
    return { x: (node.start - focus.start) * scale, y, w: node.weight * scale };
  }

  fillOf(node) {
    const { box } = node;
    if (box.fn === this.chosen) return CHOSEN_COLOR;
    if (box.fn.matches) return MATCH_COLOR;
    if (this.scale.isComparison) return changeColor(this.scale.ratioOf(node));
    box.color ??= colorOf(box.kind, box.name);
    return node.waiting > ALMOST_ALL * node.weight ? WAITING_COLOR : box.color;
  }

  paint(node, letterWidth, bottom, ink) {
    const { pen } = this;
    const { x, y, w } = this.placeOf(node);
    if (y < -ROW || y > bottom) return;
    const inside = w > 3 ? w - 1 : w;
    const isFaded = node.depth < this.focus.depth;
    pen.globalAlpha = isFaded ? 0.3 : 1;
    pen.fillStyle = this.fillOf(node);
    pen.fillRect(x, y, inside, ROW - 1);
    if (node.waiting > 0 && node.waiting <= ALMOST_ALL * node.weight) {
      pen.fillStyle = BAR_COLOR;
      pen.fillRect(x, y, (inside * node.waiting) / node.weight, 2);
    }
    pen.globalAlpha = 1;
    const room = Math.floor((w - 6) / letterWidth);
    pen.fillStyle = isFaded ? ink : node.box.fn === this.chosen ? "#fff" : "#1d1a16";
    if (room >= FEWEST_LETTERS) pen.fillText(shorten(node.box, room), x + 3, y + ROW - 6);
  }

  // A dark line and a light one, so that one of them stands out from any box and any background.
  outline(node) {
    const { pen } = this;
    const { x, y, w } = this.placeOf(node);
    pen.lineWidth = 1;
    pen.strokeStyle = themeColor("paper");
    pen.strokeRect(x + 0.5, y + 0.5, Math.max(w - 2, 0), ROW - 2);
    pen.lineWidth = 2;
    pen.strokeStyle = themeColor("ink");
    pen.strokeRect(x - 1, y - 1, w + 1, ROW + 1);
  }

  draw() {
    const { pen } = this;
    const bottom = this.view.clientHeight;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, this.width, bottom);
    pen.font = "11px ui-monospace, Menlo, Consolas, monospace";
    const ink = themeColor("ink");
    const letterWidth = pen.measureText("m").width;
    for (const node of this.nodes) this.paint(node, letterWidth, bottom, ink);
    if (this.pointed) this.outline(this.pointed);
  }

  nodeAt({ offsetX, offsetY }) {
    return this.nodes.find((node) => {
      const top = this.topOf(node.depth) - this.view.scrollTop;
      if (offsetY < top || offsetY >= top + ROW) return false;
      const { x, w } = this.placeOf(node);
      return offsetX >= x && offsetX < x + w;
    });
  }

  // Marks a node, or none, and describes it beside that place in the window.
  point(node, x, y) {
    const { tip } = this;
    tip.hidden = !node;
    if (node) {
      tip.textContent = this.describe(node);
      tip.style.left = tip.style.top = 0;
      const left = Math.max(Math.min(x + 12, innerWidth - tip.offsetWidth - 8), 0);
      const above = y - tip.offsetHeight - 12;
      tip.style.left = `${left}px`;
      tip.style.top = `${above > 0 ? above : y + 20}px`;
    }
    if (node !== this.pointed) {
      this.pointed = node;
      this.canvas.style.cursor = node ? "pointer" : "";
      this.draw();
    }
  }

  // The node that an arrow key leads to.
  neighbour(node, key) {
    const { focus } = this;
    if (key === "ArrowLeft" || key === "ArrowRight") {
      const row = this.nodes.filter(({ depth }) => depth === node.depth);
      return row[row.indexOf(node) + (key === "ArrowLeft" ? -1 : 1)];
    }
    if ((key === "ArrowUp") === focus.shape.hangs) return node.parent;
    const outward = this.nodes.filter(({ parent }) => parent === node);
    return outward.sort((a, b) => b.weight - a.weight)[0];
  }

  // Scrolls until a node is `margin` from the edges, and marks it.
  reveal(node, margin = this.view.clientHeight / 3) {
    const { view } = this;
    const top = this.topOf(node.depth);
    const least = top + ROW + margin - view.clientHeight;
    view.scrollTop = Math.min(Math.max(view.scrollTop, least), top - margin);
    this.canvas.focus({ preventScroll: true });
    const { x, y } = this.placeOf(node);
    const corner = view.getBoundingClientRect();
    this.point(node, corner.x + x, corner.y + y);
  }

  // Returns whether the key means anything here.
  press(key) {
    const { focus } = this;
    if (key === "Enter" || key === "Backspace") {
      this.onZoom((key === "Enter" ? this.pointed : focus.parent) ?? focus);
    } else if (key.startsWith("Arrow")) {
      const from = this.pointed ?? focus;
      this.reveal(this.neighbour(from, key) ?? from, 0);
    } else {
      return false;
    }
    return true;
  }
}
