// Names and quantities, as they are shown.
const ELLIPSIS = "\u2026";
const TIME_UNITS = [
  ["s", 1e9],
  ["ms", 1e6],
  ["us", 1e3],
  ["ns", 1],
];
const BYTE_UNITS = [
  ["GiB", 2 ** 30],
  ["MiB", 2 ** 20],
  ["KiB", 2 ** 10],
  ["B", 1],
];

export function amount(profile, weight) {
  const units = profile.isTime ? TIME_UNITS : profile.isBytes ? BYTE_UNITS : null;
  if (!units) return Math.round(weight).toLocaleString("en");
  const [unit, size] = units.find(([, least]) => weight >= least) ?? units.at(-1);
  return `${(weight / size).toLocaleString("en", { maximumSignificantDigits: 4 })} ${unit}`;
}

export const DOT = " \u00b7 ";
export const plural = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(2)}%`;
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

// What is left of `before<inside>`. In Rust the brackets can hold the type that a method is of.
function closeBracket(before, inside) {
  const type = inside.replace(/^impl (.* for )?/, "").replace(/ as .*/, "");
  if (inside.startsWith("impl ")) return type;
  return /[\w}](::)?$/.test(before) ? before.replace(/::$/, "") : before + type;
}

// Rust's `<a::Type<T> as b::Trait>::method` is `a::Type::method`, and C++'s `f<int>(long)` is `f`.
function withoutArguments(name) {
  const [, head, operator = ""] = name.match(/^(.*?)((?<=^|::)operator\W(?!.*>::).*)?$/s);
  const outer = [];
  let bare = "";
  for (const token of head.replaceAll("(anonymous namespace)::", "").split(/(->|[<>])/)) {
    if (token === "<") outer.push(bare);
    if (token === ">" && outer.length) bare = closeBracket(outer.pop(), bare);
    else bare = token === "<" ? "" : bare + token;
  }
  bare = [...outer, bare].join("<");
  for (let before = ""; before !== bare; ) {
    before = bare;
    bare = bare.replace(/(?<=\w)\(([^()]|\([^()]*\))*\)( const)?/g, "");
  }
  return bare + operator.replace(/(?<=operator..*?)\(.*/, "");
}

// Ever shorter forms of a name. The end of a qualified name tells more than its start.
function formsOf({ name, kind }) {
  if (kind === "thread") return [name];
  if (kind === "runtime") return [name, name.replace(/^.*<locals>\./, "")];
  // A diff has names without their kinds.
  if (kind === "generated" || /^py::.*\.py$/.test(name)) {
    const bare = name.replace(/^(py::|\w+:[*~^+]?(?!:))/, "").replace(/\/\S*\//, "");
    return [bare, bare.replace(/^.*<locals>\./, "")];
  }
  if (/^\[.*\]$/.test(name)) return [name, name.replace(/\.[^+]*(?=\+0x)/, "")];
  const bare = withoutArguments(name)
    .replace(/(::(\{\{closure\}\}|\{closure#\d+\}))+/g, "{}")
    .replace(/(?<=\w)(?<!operator)\[.*\]|(\.(cold|constprop|isra|llvm|part)(\.\d+)?)+$/, "");
  const scopes = bare.split(/(?<=::|\/)/);
  return [name, ...scopes.map((_, first) => scopes.slice(first).join(""))];
}

// The most of a name that fits in `room` characters.
export function shorten(named, room) {
  if (named.name.length <= room && named.kind !== "generated") return named.name;
  named.forms ??= formsOf(named);
  const form = named.forms.find(({ length }) => length <= room) ?? named.forms.at(-1);
  if (form.length <= room) return form;
  // A name without scopes starts with what its library's names share, as in `pthread_` or `http.`.
  const keepsEnd = !["thread", "generated"].includes(named.kind) && !/::|^\[/.test(named.name);
  return keepsEnd
    ? ELLIPSIS + form.slice(form.length - room + 1)
    : form.slice(0, room - 1) + ELLIPSIS;
}
