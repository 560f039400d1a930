// What the user has chosen. All of it is in the URL's fragment.
const FRESH = {
  view: "flame",
  event: "0",
  thread: "",
  time: "",
  collapse: "",
  zoom: "",
  invertedZoom: "",
  search: "",
  partly: "",
  fn: "",
  sort: "",
};

export class Address {
  // `render(state)` is called after every change.
  constructor(render) {
    this.render = render;
    window.onpopstate = () => this.read();
  }

  read() {
    const given = new URLSearchParams(location.hash.slice(1));
    const members = Object.entries(FRESH).map(([name, value]) => [name, given.get(name) ?? value]);
    this.state = Object.fromEntries(members);
    this.endGesture();
    this.render(this.state);
  }

  // Back undoes a change. Those in a row with one `gesture`, such as typing, are undone together.
  change(changes, gesture) {
    if (Object.entries(changes).every(([name, value]) => this.state[name] === value)) return;
    this.state = { ...this.state, ...changes };
    const given = Object.entries(this.state).filter(([name, value]) => value !== FRESH[name]);
    const fragment = `#${new URLSearchParams(given)}`.replaceAll("%2C", ",");
    const goesOn = gesture && gesture === this.gesture;
    this.gesture = gesture;
    this.render(this.state);
    history[goesOn ? "replaceState" : "pushState"](null, "", fragment);
  }

  endGesture() {
    this.gesture = undefined;
  }
}
