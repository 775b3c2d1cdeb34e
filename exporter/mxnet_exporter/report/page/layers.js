const METHODS = {
  timer: "on every call, inside MXNet's engine",
  calls: "by waiting for each operator as the script called it",
  copy: "on a second copy of the graph, all of whose operators are known to be safe",
  hook: "on the script's own graph, which reported each operator",
  order: "from the order of the calls alone, which cannot tell all layers of one kind apart",
};

const memoryOf = (node) => (Object.keys(node.memory_bytes).length ? sum(Object.values(node.memory_bytes)) : null);
const slowLayersOf = (profile) => new Set(faultsOf(profile).map((anomaly) => anomaly.layer));

function layersCard(width, title, nodes, profile, first, ...below) {
  const slow = slowLayersOf(profile);
  const remarks = (node) => (node.calls > 1 ? ` (${node.calls} calls)` : "") + (node.exact ? "" : ` (mean of ${node.candidates.length})`);
  return tableCard(width, title, [...nodes].sort((a, b) => secondsOf(b) - secondsOf(a)), [
    textColumn("layer", (node) => node.layer + remarks(node)),
    textColumn("input", (node) => node.input_shapes[0]?.join("×"), (shape) => el("span", { class: "shape" }, shape)),
    meterColumn("forward", (node) => node.forward_seconds, duration, (node) => (slow.has(node.layer) ? "slow" : null)),
    numberColumn("backward", (node) => node.backward_seconds, duration),
    numberColumn("memory", memoryOf, bytes),
  ], { first, keyOf: (node) => node.layer }, ...below);
}

const spareCard = (nodes) => tableCard(12, "Time that layers could give back", nodes.filter((node) => node.spare_seconds).sort((a, b) => b.spare_seconds - a.spare_seconds), [
  fieldColumn("layer"),
  fieldColumn("operator"),
  meterColumn("at most", (node) => node.spare_seconds, duration),
  numberColumn("of", secondsOf, duration),
  numberColumn("GFLOP", (node) => node.forward_flops && (node.forward_flops + (node.backward_flops ?? 0)) / 1e9, digits),
  numberColumn("arithmetic", (node) => node.flops_per_second, rate("FLOP")),
  numberColumn("memory traffic", (node) => node.bytes_per_second, rate("B")),
], { first: 10, keyOf: (node) => node.layer }, note("That is what each would save at the best rates that its device reaches in this job."));

function layersView({ profile }) {
  const { graph, live } = profile;
  if (!graph?.nodes.length) {
    const why = !live ? "A saved profile has no layers. Give report the network's -symbol.json beside a trace."
      : live.maps_layers ? "Its layers show once a step or a request has ended." : "Its layers are not kept: they need MXNet 1, and the setting layers must not be off.";
    return [card(12, "The network", note(why))];
  }
  const steps = live?.serving ? `${graph.steps} requests.` : `${graph.steps} steps. The optimizer takes ${duration(graph.update_seconds)} more.`;
  return [
    card(6, "The network", graph.shape && note(`On input ${graph.shape}.`), el(Graph, { graph, slowLayers: slowLayersOf(profile) })),
    layersCard(6, `Layers, per ${live?.serving ? "request" : "step"}`, graph.nodes, profile, undefined,
      graph.attributed_share != null && note(`${percent(graph.attributed_share)} of forward and backward time is certain of its layer, over ${steps}`),
      graph.methods.length > 0 && note(`Measured ${graph.methods.map((method) => own(METHODS, method) ?? method).join("; and ")}.`), caveats(profile, "layers")),
    spareCard(graph.nodes),
  ];
}
