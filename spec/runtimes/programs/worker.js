// In a worker, JSON.parse calls back into JavaScript, which calls zlib.
const { Worker, isMainThread } = require("worker_threads");
const zlib = require("zlib");

const noise = require("crypto").randomBytes(1 << 20);

function revive(key, value) {
  return zlib.deflateSync(noise).length + value;
}

function parse() {
  for (let i = 0; i < 5; i++) JSON.parse("[1]", revive);
}

if (isMainThread) new Worker(__filename);
else parse();
