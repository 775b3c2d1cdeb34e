function allocationsCard(allocations) {
  const layers = new Map();
  for (const { layer, device, kind, bytes: size } of allocations) {
    const key = `${device} ${layer}`;
    const row = layers.get(key) ?? layers.set(key, { key, layer, device, all: 0, kinds: new Map() }).get(key);
    row.all += size;
    row.kinds.set(kind, size);
  }
  const kinds = [...new Set(allocations.map((one) => one.kind))].map((kind) => numberColumn(kind, (row) => row.kinds.get(kind), bytes));
  const columns = [fieldColumn("layer"), fieldColumn("device"), meterColumn("in all", (row) => row.all, bytes), ...kinds];
  return tableCard(12, "Memory by layer and kind", [...layers.values()].sort((a, b) => b.all - a.all), columns, { keyOf: (row) => row.key });
}

function memoryView({ profile }) {
  const all = [...profile.memory, ...profile.devices];
  const devices = [...new Set(all.map((row) => row.device))].sort().map((name) => Object.assign({}, ...all.filter((row) => row.device === name)));
  const nodes = (profile.graph?.nodes ?? []).filter(memoryOf).sort((a, b) => memoryOf(b) - memoryOf(a));
  const kinds = ["parameters", "gradients", "optimizer", "activations"].map((kind) => numberColumn(kind, (node) => node.memory_bytes[kind], bytes));
  return [
    profile.live && chartCard(6, "MXNet's arrays, at their peaks", profile, linesOf(profile.live.history, "memory_bytes"), bytes),
    profile.live && chartCard(6, "The process", profile, [lineOf("resident", "resident_bytes")], bytes),
    tableCard(6, "Devices", devices, [
      fieldColumn("device"),
      numberColumn("busy", (row) => row.busy_ratio, percent),
      numberColumn("mean memory", (row) => row.mean_bytes, bytes),
      numberColumn(profile.allocations.length ? "memory" : "peak memory", (row) => row.peak_bytes, bytes),
    ], {}, caveats(profile, "memory")),
    tableCard(6, "Memory of the layers", profile.graph?.memory ?? [], [fieldColumn("kind"), fieldColumn("basis"), numberColumn("size", (row) => row.bytes, bytes)]),
    tableCard(12, "Memory by layer", nodes, [fieldColumn("layer"), meterColumn("in all", memoryOf, bytes), ...kinds], { keyOf: (node) => node.layer }),
    allocationsCard(profile.allocations),
  ];
}
