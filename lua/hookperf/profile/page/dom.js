// Names and source come from the recorded programs, so they reach the page only as text.
export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}

export const button = (text, onclick, id = "") =>
  element("button", { type: "button", id, onclick }, text);

// A colour of style.css, for a canvas.
export const themeColor = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export function onThemeChange(redraw) {
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}
