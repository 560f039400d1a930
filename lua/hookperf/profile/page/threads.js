// The menu of processes and threads.
import { sites } from "./stacks.js";

// The processes and threads that can be chosen, heaviest first: { key, text, weight, has(site) }.
export function choicesOf(stacks) {
  const choices = new Map();
  const count = (key, weight, has) => {
    if (!choices.has(key)) choices.set(key, { key, has, weight: 0, parts: new Set() });
    choices.get(key).weight += weight;
    return choices.get(key);
  };
  const weights = new Map();
  for (const { path, weight } of stacks) weights.set(path[0], (weights.get(path[0]) ?? 0) + weight);
  for (const [id, weight] of [...weights].sort((a, b) => b[1] - a[1])) {
    const { box, pid, tid } = sites[id];
    const named = count(`name-${box.name}`, weight, (site) => site.box === box);
    named.text = `named ${box.name}`;
    named.parts.add(tid);
    if (!tid) continue;
    const thread = count(`tid-${tid}`, weight, (site) => site.tid === tid);
    const process = count(`pid-${pid}`, weight, (site) => site.pid === pid);
    thread.text ??= `thread ${tid} ${box.name}`;
    thread.process = process;
    if (!process.text || (tid === pid && !process.parts.has(tid)))
      process.text = `process ${pid} ${box.name}`;
    process.parts.add(tid);
  }
  const saysMore = ({ key, parts, process }) =>
    key.startsWith("pid-") || (process ?? { parts }).parts.size > 1 || parts.has(undefined);
  return [...choices.values()].filter(saysMore).sort((a, b) => b.weight - a.weight);
}

// The menu has a process in place of its only thread.
export function keyInMenu(choices, key) {
  if (!key.startsWith("tid-") || choices.some((choice) => choice.key === key)) return key;
  const tid = Number(key.slice("tid-".length));
  return choices.find((choice) => choice.key.startsWith("pid-") && choice.parts.has(tid)).key;
}
