// Builds and sorts objects for half a second of processor time.
function digest(count) {
  const items = Array.from({ length: count }, (_, i) => ({ name: "key" + ((i * 7919) % count) }));
  return items.sort((a, b) => (a.name < b.name ? -1 : 1)).length;
}

while (process.cpuUsage().user < 500000) digest(20000);
