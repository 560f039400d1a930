// Usage: replaced.js FIFO, with --expose-gc and --no-compilation-cache. Functions run and are
// collected. A good while later, others take their addresses, and never run.
const fs = require("fs");
const pause = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

// The parentheses have them compiled at once.
const maker = (source) => new Function(`return [${`(${source}),`.repeat(300)}]`);

fs.writeSync(1, "ready\n");
fs.readFileSync(process.argv[2]);
gc();
maker("function early(n) { while (n--) Math.atan2(n, 3); }")().forEach((early) => early(30000));
pause(500);
gc();
gc();
globalThis.kept = maker(`function later(a, b) { ${"a = a.b(b) + b.a(a);".repeat(3)} return a; }`);
fs.writeSync(1, "replaced\n");
pause(Infinity);
