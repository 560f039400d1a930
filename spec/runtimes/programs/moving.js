// Needs --expose-gc. Its closures are new in each round, and have moved or gone soon after.
function step(total, i) {
  return (total + Math.atan2(total, i)) % 1000; // at: step
}

function round(turns) {
  const spin = (total) => {
    for (let i = 0; i < turns; i++) total = step(total, i); // at: spin
    return total;
  };
  return [1, 2].map(spin); // at: round
}

// On a busy machine, the recorder must not fall behind by several collections.
const os = require("os");
os.setPriority(Math.max(os.getPriority(), 5));

for (let i = 1; process.cpuUsage().user < 700000; i++) {
  round(20000);
  gc({ type: i % 40 ? "minor" : "major" });
}
