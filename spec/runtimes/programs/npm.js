// Usage: npm.js DIRECTORY FIFO. The npm in that directory waits, and then packs itself.
const fs = require("fs");

const [node, , directory, fifo] = process.argv;
fs.writeSync(1, "ready\n");
fs.readFileSync(fifo);
const local = ["--offline", "--no-update-notifier", "--ignore-scripts", "--cache=cache"];
process.argv = [node, "npm", "pack", "--dry-run", "--silent", ...local, directory];
require(`${directory}/bin/npm-cli.js`);
