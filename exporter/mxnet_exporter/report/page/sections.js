const pages = (anomaly) => anomaly.pattern !== "larger_input";
const withRank = (path, profile, more = {}) => `${path}?${new URLSearchParams({ rank: profile.live.rank, ...more })}`;

function findingsCard(profile, served) {
  const isAlarm = (diagnosis) => ["slowdown", "spikes"].includes(diagnosis.code);
  const alarmed = (profile.live?.standing ?? profile.anomalies).some(pages);
  const accept = async () => {
    const response = await fetch(withRank("baseline", profile), { method: "POST" });
    if (!response.ok) alert(await response.text());
  };
  // A report that release 0.1 saved has only the sentences.
  const paragraphs = profile.diagnoses?.length
    ? profile.diagnoses.map((one) => isAlarm(one) ? [el("p", { class: "alarm" }, one.text), el("p", {}, one.advice)] : el("p", {}, `${one.text} ${one.advice}`))
    : profile.findings.map((text) => el("p", {}, text));
  const section = card(12, "Findings",
    paragraphs,
    !paragraphs.length && el("p", {}, profile.operators.length + profile.kernels.length ? "Nothing stands out." : "No operator times to judge."),
    served && alarmed && el("p", {}, el("button", { onclick: accept }, "Accept this speed as normal")),
    profile.warnings.map(note));
  section.classList.add("findings", ...(alarmed ? ["alarm"] : []));
  return section;
}

function tiles(profile) {
  const train = profile.phases.find((phase) => phase.phase === "train") ?? profile.phases[0];
  const now = profile.live?.state === "running" ? profile.live.history.at(-1) : null;
  const fullest = [...profile.memory].sort((a, b) => b.peak_bytes - a.peak_bytes)[0];
  const total = (rows, field) => (rows.length ? sum(rows.map((row) => row[field])) : null);
  const busiest = [...profile.models ?? []].sort((a, b) => b.inferences - a.inferences)[0];
  const of = profile.models?.length > 1 ? ` of ${busiest.model}` : "";
  const pace = profile.live?.serving ? [
    ["Inferences", count(total(profile.models, "inferences"))],
    ["Inferences a second", known(digits)(now?.inferences_per_second)],
    [`p50${of}`, duration(busiest?.p50_seconds)],
    [`p99${of}`, duration(busiest?.p99_seconds)],
    ["Busy", percent(now?.inference_ratio)],
  ] : [
    ["Steps", count(train?.steps)],
    now?.steps_per_second ? ["Step time", duration(1 / now.steps_per_second)] : ["Mean step time", duration(train && train.total_seconds / train.steps)],
    ["Samples a second", known(digits)(now?.samples_per_second)],
  ];
  const figures = [
    ...pace,
    ["Operator calls", count(total(profile.operators, "calls"))],
    ["Compute", duration(profile.seconds_by_kind.compute)],
    ["Copies", duration(profile.seconds_by_kind.copy)],
    ["GPU kernels", count(total(profile.kernels, "calls"))],
    ["Kernel time", duration(total(profile.kernels, "total_seconds"))],
    [`Peak on ${fullest?.device}`, bytes(fullest?.peak_bytes)],
    ["Allocated", bytes(total(profile.allocations, "bytes"))],
  ];
  return el("div", { class: "tiles w12" }, figures.filter(([, value]) => value).map(([name, value]) =>
    el("div", { class: "card" }, el("h3", {}, name), el("b", {}, value))));
}

function modelsCard(key, profile) {
  const rows = profile.models ?? [];
  return rows.length > 0 && (profile.live?.serving || !profile.phases.length) && card(12, "Models, since the start", table(`${key} models`, rows, [
    ["model", (row) => row.model, "text"],
    meterColumn(rows, (row) => row.total_seconds),
    ["inferences", (row) => count(row.inferences)],
    ["mean batch", (row) => (row.samples == null ? "" : digits(row.samples / row.inferences))],
    ["total", (row) => duration(row.total_seconds)],
    ["p50", (row) => duration(row.p50_seconds)],
    ["p99", (row) => duration(row.p99_seconds)],
  ]));
}

function operatorsCard(key, profile, width) {
  const rows = profile.operators.filter((row) => row.kind !== "bookkeeping");
  const slow = new Set(profile.live?.standing.filter(pages).map((anomaly) => anomaly.operator));
  return rows.length > 0 && card(width, "Operators, by time", table(`${key} operators`, rows, [
    ["operator", (row) => row.name, "text"],
    ["device", (row) => row.device, "text"],
    meterColumn(rows, (row) => row.total_seconds, (row) => (slow.has(row.name) ? "slow" : row.kind)),
    ["share", (row) => percent(row.share)],
    ["calls", (row) => count(row.calls)],
    ["total", (row) => duration(row.total_seconds)],
    ["p50", (row) => duration(row.p50_seconds)],
    ["p99", (row) => duration(row.p99_seconds)],
    ["max", (row) => duration(row.max_seconds)],
  ]));
}

function devicesCard(key, profile) {
  const names = [...new Set([...profile.memory, ...profile.devices].map((row) => row.device))].sort();
  const rows = names.map((name) => Object.assign({}, ...[...profile.memory, ...profile.devices].filter((row) => row.device === name)));
  return rows.length > 0 && card(4, "Devices", table(`${key} devices`, rows, [
    ["device", (row) => row.device, "text"],
    ["busy", (row) => percent(row.busy_ratio)],
    ["mean memory", (row) => bytes(row.mean_bytes)],
    ["peak memory", (row) => bytes(row.peak_bytes)],
  ]));
}

function copiesCard(key, profile) {
  const compute = profile.seconds_by_kind.compute ?? (sum(profile.kernels.map((kernel) => kernel.total_seconds)) || null);
  const rows = [...profile.copies.map((copy) => ({ ...copy, kind: "copy" })), { direction: "compute", total_seconds: compute }];
  return profile.copies.length > 0 && card(4, "Copies against compute",
    table(`${key} copies`, rows, [
      ["", (row) => row.direction.replaceAll("_", " "), "text"],
      meterColumn(rows, (row) => row.total_seconds, (row) => row.kind),
      ["calls", (row) => count(row.calls)],
      ["time", (row) => duration(row.total_seconds)],
      ["bytes", (row) => bytes(row.bytes)],
    ]),
    ...profile.copies.filter((copy) => Object.keys(copy.reasons ?? {}).length).map((copy) =>
      note(`${copy.direction.replaceAll("_", " ")}: ${Object.entries(copy.reasons).sort((one, other) => other[1] - one[1])
        .map(([reason, size]) => `${reason} ${bytes(size)}`).join(", ")}`)),
    profile.live && note("Bytes and time cover different copies."));
}

function anomaliesCard(key, profile, served) {
  const link = (anomaly) => served && anomaly.trace != null
    ? el("a", { href: withRank("trace.json", profile, { anomaly: anomaly.trace }), download: `anomaly-${anomaly.trace}.json` }, "trace") : "";
  return profile.live && profile.anomalies.length > 0 && card(12, "Anomalies", table(`${key} anomalies`, profile.anomalies, [
    ["time", (anomaly) => clock(anomaly.time), "text"],
    ["pattern", (anomaly) => el("span", { class: `pill ${anomaly.pattern}` }, anomaly.pattern.replace("_", " ")), "prose"],
    ["what happened", (anomaly) => anomaly.text, "prose"],
    ["for Perfetto", link],
  ], 5));
}

const METHODS = {
  calls: "by waiting for each operator as the script called it",
  copy: "on a second copy of the graph, all of whose operators are known to be safe",
  hook: "on the script's own graph, which reported each operator",
  order: "from the order of the calls alone, which cannot tell all layers of one kind apart. If a static graph is too large to copy, layers=exact copies it all the same",
};

function layerCards(key, profile, served) {
  const { graph, live } = profile;
  const remeasure = served && live.maps_layers && el("button", { onclick: () => fetch(withRank("graph.json", profile)) }, "Measure now");
  if (!graph?.nodes.length) return remeasure && card(12, "The network", note(live.serving ? "Measuring its layers holds up three requests, so it is done only when you ask or an operator has slowed." : "Its layers have not been measured yet."), remeasure);
  const slow = new Set((live?.standing ?? profile.anomalies).filter(pages).map((anomaly) => anomaly.layer));
  const rows = [...graph.nodes].sort((a, b) => secondsOf(b) - secondsOf(a));
  const memoryOf = (node) => (Object.keys(node.memory_bytes).length ? sum(Object.values(node.memory_bytes)) : null);
  return [
    graphCard(key, graph, slow, remeasure),
    el("div", { class: "stack w6" },
      card(6, `Layers, per ${live?.serving ? "request" : "step"}`, table(`${key} layers`, rows, [
        ["layer", (node) => node.layer + (node.calls > 1 ? ` (${node.calls} calls)` : "") + (node.exact ? "" : ` (mean of ${node.candidates.length})`), "text"],
        meterColumn(rows, secondsOf, (node) => (slow.has(node.layer) ? "slow" : null)),
        ["forward", (node) => duration(node.forward_seconds)],
        ["backward", (node) => duration(node.backward_seconds)],
        ["memory", (node) => bytes(memoryOf(node))],
      ], 15),
      graph.attributed_share != null && note(`${percent(graph.attributed_share)} of forward and backward time is certain of its layer, over ${graph.steps} ${live?.serving ? "requests." : `steps. The optimizer takes ${duration(graph.update_seconds)} more.`}`),
      graph.methods?.length > 0 && note(`Measured ${graph.methods.map((method) => METHODS[method] ?? method).join("; and ")}.`)),
      graph.memory.length > 0 && card(6, "Memory of the layers", table(`${key} layer memory`, graph.memory, [
        ["kind", (row) => row.kind, "text"], ["basis", (row) => row.basis, "prose"], ["size", (row) => bytes(row.bytes)],
      ]))),
  ];
}

function detailCards(key, profile) {
  const listed = (title, rows, valueOf, columns) =>
    rows.length > 0 && card(12, title, table(`${key} ${title}`, rows, [...columns.slice(0, -1), meterColumn(rows, valueOf), columns.at(-1)]));
  const text = (field) => [field, (row) => row[field], "text"];
  const seconds = (row) => row.total_seconds;
  const timed = [["calls", (row) => count(row.calls)], ["time", (row) => duration(row.total_seconds)]];
  return [
    listed("Ranges and markers", profile.ranges, seconds, [text("domain"), text("name"), ...timed]),
    listed("Counters", profile.counters, () => null, [text("domain"), text("name"), ["last value", (row) => count(row.value)]]),
    listed("GPU kernels", profile.kernels, seconds, [text("function"), text("device"), ...timed]),
    listed("Memory by layer and kind", profile.allocations, (row) => row.bytes, [text("layer"), text("kind"), text("device"), ["size", (row) => bytes(row.bytes)]]),
    listed("C API, mostly waiting for the operators above", profile.c_api, seconds, [text("name"), ...timed]),
  ];
}

function profileArticle(profile, key, served) {
  const side = [devicesCard(key, profile), copiesCard(key, profile)].filter(Boolean);
  const operators = operatorsCard(key, profile, side.length ? 8 : 12);
  return el("article", {},
    !served && el("h2", {}, profile.source, profile.number && ` #${profile.number}`, el("span", { class: "soft" }, ` ${profile.format}`)),
    findingsCard(profile, served),
    tiles(profile),
    profile.live && historyCharts(profile),
    modelsCard(key, profile),
    operators,
    side.length > 0 && el("div", { class: `stack w${operators ? 4 : 12}` }, side),
    anomaliesCard(key, profile, served),
    layerCards(key, profile, served),
    detailCards(key, profile));
}

function comparisonArticle(comparison, index) {
  const rows = comparison.changes;
  return el("article", {}, card(12, `Time per call: ${comparison.new} against ${comparison.old}`, table(`comparison ${index}`, rows, [
    ["operator", (row) => row.name, "text"],
    ["old", (row) => duration(row.old_seconds)],
    ["new", (row) => duration(row.new_seconds)],
    meterColumn(rows, (row) => row.ratio, (row) => (row.regression ? "slow" : null)),
    ["ratio", (row) => (row.ratio == null ? (row.new_calls ? "new" : "gone") : `${row.ratio.toFixed(2)}x`)],
  ], 15)));
}
