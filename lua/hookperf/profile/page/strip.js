// The strip above the views: activity over time, on which the user chooses a stretch.
import { button, element, onThemeChange, themeColor } from "./dom.js";
import { amount } from "./text.js";

const WAITING_BAND = 0.3; // of a lane's height
const STEPS = 20; // an arrow moves an edge by this part of the stretch, so ever more finely
const LEAST_DRAG = 3; // pixels

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const peakOf = (lanes, member) => Math.max(...lanes.map((lane) => Math.max(...lane[member])));

export class Strip {
  // `onChange(changes, gesture)` is given the members of the page's state that the user changed.
  constructor({ strip, list, axis, onChange }) {
    Object.assign(this, { strip, list, axis, onChange });
    strip.tabIndex = 0;
    new ResizeObserver(() => this.draw()).observe(list);
    onThemeChange(() => this.draw());
  }

  // `keyOf(key)` gives the menu's key for the thread of a lane.
  setTimes(times, keyOf) {
    this.times = times;
    this.strip.hidden = !times;
    this.lanes = times?.lanes() ?? [];
    const rows = this.lanes.map((lane, index) => {
      // Threads have one scale, so that they can be compared.
      const peers = index ? this.lanes.slice(1) : [lane];
      lane.peaks = index > 1 ? peers[0].peaks : ["running", "waiting"].map((m) => peakOf(peers, m));
      lane.key = keyOf(lane.key);
      lane.label = button(lane.text, () => this.onChange({ thread: lane.key }));
      Object.assign(lane.label, { tabIndex: -1, title: lane.text });
      lane.canvas = element("canvas", { onpointerdown: (event) => this.drag(event) });
      return element("div", { className: "lane" }, lane.label, lane.canvas);
    });
    this.list.replaceChildren(...rows);
    const mark = (part) => {
      const time = times.timeOf(part * times.count);
      return time ? amount({ isTime: true }, time) : "0";
    };
    const marks = times ? [0, 0.25, 0.5, 0.75, 1].map(mark) : [];
    this.axis.replaceChildren(...marks.map((text) => element("span", {}, text)));
  }

  show(stretch, thread) {
    this.stretch = stretch;
    for (const { label, key } of this.lanes) label.ariaPressed = String(key === thread);
    this.draw();
  }

  draw() {
    if (!this.times || !this.stretch) return;
    const [busy, idle, paper, ink] = ["busy", "idle", "paper", "ink"].map(themeColor);
    const { count } = this.times;
    const [from, to] = this.stretch;
    const sizes = this.lanes.map(({ canvas }) => [canvas.clientWidth, canvas.clientHeight]);
    for (const [index, { canvas, running, waiting, peaks }] of this.lanes.entries()) {
      const [width, height] = sizes[index].map((size) => Math.round(size * devicePixelRatio));
      const pen = Object.assign(canvas, { width, height }).getContext("2d");
      const edge = (slice) => Math.round((slice * width) / count);
      const bars = (sums, peak, color, floor, room) => {
        pen.fillStyle = color;
        for (let slice = 0; slice < count; slice++) {
          const tall = Math.ceil((room * sums[slice]) / peak);
          const wide = Math.max(edge(slice + 1) - edge(slice), 1);
          if (tall) pen.fillRect(edge(slice), floor - tall, wide, tall);
        }
      };
      const band = this.lanes[0].peaks[1] ? Math.round(WAITING_BAND * height) : 0;
      bars(running, peaks[0], busy, height - band, height - band);
      bars(waiting, peaks[1], idle, height, band - 1);
      if (to - from === count) continue;
      pen.fillStyle = ink;
      pen.fillRect(edge(from), 0, 1, height);
      pen.fillRect(edge(to) - 1, 0, 1, height);
      Object.assign(pen, { fillStyle: paper, globalAlpha: 0.7 });
      pen.fillRect(0, 0, edge(from), height);
      pen.fillRect(edge(to), 0, width, height);
    }
  }

  choose(stretch, gesture) {
    this.onChange({ time: this.times.format(stretch) }, gesture);
  }

  // The views follow only when the drag ends, since a large profile would make it stutter.
  drag({ target, pointerId, clientX: origin, button: which }) {
    if (which !== 0) return;
    const { left, width } = target.getBoundingClientRect();
    const { count } = this.times;
    const before = this.stretch;
    const sliceAt = (x) => clamp(Math.floor(((x - left) / width) * count), 0, count - 1);
    const stretchTo = (x) =>
      Math.abs(x - origin) < LEAST_DRAG
        ? [0, count]
        : [sliceAt(Math.min(x, origin)), sliceAt(Math.max(x, origin)) + 1];
    const end = (stretch) => {
      target.onpointermove = target.onpointerup = target.onpointercancel = null;
      this.stretch = stretch;
      this.draw();
      this.choose(stretch);
    };
    target.setPointerCapture(pointerId);
    target.onpointermove = ({ clientX }) => {
      this.stretch = stretchTo(clientX);
      this.draw();
    };
    target.onpointerup = ({ clientX }) => end(stretchTo(clientX));
    target.onpointercancel = () => end(before);
  }

  // Returns whether the key means anything here.
  press(key, isShifted) {
    const { count } = this.times;
    let [from, to] = this.stretch;
    const way = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const scroll = { ArrowUp: -1, ArrowDown: 1 }[key];
    const step = way * Math.ceil((to - from) / STEPS);
    const leap = { PageUp: -1, PageDown: 1 }[key] * (to - from);
    if (way && isShifted) to = clamp(to + step, from + 1, count);
    else if (way) from = clamp(from + step, 0, to - 1);
    else if (leap) [from, to] = [from, to].map((edge) => edge + clamp(leap, -from, count - to));
    else if (key === "Backspace") [from, to] = [0, count];
    else if (scroll) this.list.scrollBy(0, scroll * this.list.lastChild.offsetHeight);
    else return false;
    this.choose([from, to], "time");
    return true;
  }
}
