// See spec/runtimes/suite.lua.
const fs = require("fs");
const os = require("os");

function heavy(turns, total) {
  for (let i = 0; i < turns; i++) total = (total + i) & 1023; // at: heavy
  return total;
}

function medium(turns, total) {
  for (let i = 0; i < turns; i++) total = (total + i) & 1023; // at: medium
  return total;
}

function light(turns, total) {
  for (let i = 0; i < turns; i++) total = (total + i) & 1023; // at: light
  return total;
}

function waiting(path) {
  fs.writeSync(1, "ready\n");
  fs.readFileSync(path); // at: waiting
}

function opening() {
  for (let i = 0; i < 100; i++) {
    fs.closeSync(fs.openSync("/dev/null")); // at: opening
  }
}

function now() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

function work(seconds) {
  const spent = { heavy: 0, medium: 0, light: 0 };
  while (spent.heavy + spent.medium + spent.light < seconds) {
    for (const [run, turns] of [[heavy, 1e7], [medium, 6e6], [light, 4e6]]) {
      const start = now();
      run(turns, 0);
      spent[run.name] += now() - start;
    }
  }
  for (const name in spent) console.error("spent", name, spent[name]);
}

// On a busy machine, a short run could be over before the recorder has had its turn.
if (process.argv[2] < 1) os.setPriority(Math.max(os.getPriority(), 5));

if (process.argv.length > 3) {
  waiting(process.argv[3]);
  opening();
}
work(Number(process.argv[2]));
