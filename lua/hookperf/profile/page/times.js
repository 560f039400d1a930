// When each stack was seen, as ../flame_times.lua wrote it. A cell is one stack's part of a slice.
import { newStack, sites } from "./stacks.js";

const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const MILLISECOND = 1e6;
const BUSY = 0.005; // of the time that all threads ran
const MOST_LANES = 64;

function readerOf(text) {
  const values = new Uint8Array(128);
  for (let i = 0; i < DIGITS.length; i++) values[DIGITS.charCodeAt(i)] = i;
  let at = 0;
  return () => {
    let number = 0;
    for (let unit = 1; ; unit *= 32) {
      const digit = values[text.charCodeAt(at++)];
      number += (digit & 31) * unit;
      if (!(digit & 32)) return number;
    }
  };
}

export class Times {
  constructor({ start, width, count, cells }, stacks) {
    Object.assign(this, { start, width, count, stacks });
    const read = readerOf(cells);
    const room = Math.ceil(cells.length / 2);
    const [slices, samples] = [new Int32Array(room), new Uint32Array(room)];
    const [weights, firsts] = [new Float64Array(room), new Int32Array(stacks.length + 1)];
    let end = 0;
    for (const stack of stacks) {
      const head = read();
      const first = end;
      let sum = 0;
      for (let slice = 0; end < first + (head >> 1); end++) {
        slice += read();
        slices[end] = slice;
        samples[end] = head === 2 ? stack.samples : read();
        weights[end] = head === 2 ? 1 : head & 1 ? read() : samples[end];
        sum += weights[end];
      }
      for (let i = first; i < end; i++) weights[i] *= stack.weight / (sum || 1);
      firsts[stack.row + 1] = end;
    }
    Object.assign(this, { slices, samples, weights, firsts });
  }

  timeOf(slice) {
    return this.start + slice * this.width;
  }

  // A stretch is [from, to] in slices, without `to`. The URL has it as hookperf's --time does.
  format(stretch) {
    if (stretch[0] === 0 && stretch[1] === this.count) return "";
    return stretch.map((slice) => `${this.timeOf(slice) / MILLISECOND}ms`).join(",");
  }

  parse(text) {
    const times = text.match(/^(-?\d+)ms,(-?\d+)ms$/)?.slice(1) ?? [];
    const [from, to] = times.map((time) => (time * MILLISECOND - this.start) / this.width);
    const stretch = [Math.max(Math.floor(from), 0), Math.min(Math.ceil(to), this.count)];
    return stretch[0] < stretch[1] ? stretch : [0, this.count];
  }

  // The part of each stack that fell in a stretch.
  narrow(stacks, [from, to]) {
    const { slices, samples, weights, firsts } = this;
    const narrowed = [];
    for (const { row, path, waiting } of stacks) {
      let weight = 0;
      let count = 0;
      for (let i = firsts[row]; i < firsts[row + 1] && slices[i] < to; i++) {
        if (slices[i] < from) continue;
        weight += weights[i];
        count += samples[i];
      }
      if (weight || count) narrowed.push(newStack(row, path, weight, count, 0, waiting && weight));
    }
    return narrowed;
  }

  // The run and then each busy thread: { key, text, running, waiting }, with weights by slice.
  // The key is that of the menu of threads.
  lanes() {
    const { slices, weights, firsts, count } = this;
    const newLane = (key, text) => {
      const [running, waiting] = [new Float64Array(count), new Float64Array(count)];
      return { key, text, running, waiting, ran: 0 };
    };
    const run = newLane("", "All threads");
    const byKey = new Map();
    const bySite = [];
    const laneOf = ({ box, tid }) => {
      const key = tid ? `tid-${tid}` : `name-${box.name}`;
      if (!byKey.has(key)) byKey.set(key, newLane(key, ""));
      return Object.assign(byKey.get(key), { text: tid ? `${box.name} ${tid}` : box.name });
    };
    for (const { row, path, weight, waiting } of this.stacks) {
      bySite[path[0]] ??= laneOf(sites[path[0]]);
      for (const lane of [run, bySite[path[0]]]) {
        const sums = waiting ? lane.waiting : lane.running;
        for (let i = firsts[row]; i < firsts[row + 1]; i++) sums[slices[i]] += weights[i];
        lane.ran += weight - waiting;
      }
    }
    const busy = [...byKey.values()].filter(({ ran }) => byKey.size > 1 && ran >= BUSY * run.ran);
    return [run, ...busy.sort((a, b) => b.ran - a.ran).slice(0, MOST_LANES)];
  }
}
