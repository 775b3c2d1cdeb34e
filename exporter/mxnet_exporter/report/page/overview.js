const PARTS = {
  engine: "waiting for MXNet", dispatch: "MXNet's front end", data: "getting batches", python: "the script's own code",
  network: "waiting for peers", save: "saving", gc: "garbage collection", idle: "asleep or blocked", unknown: "not sampled",
};

function diagnosisBlock(one, profile) {
  const { stacks, last_operators: operators, last_steps: steps, pattern, operator } = one.evidence ?? {};
  const anomaly = pattern && profile.anomalies.find((other) => other.pattern === pattern && other.operator === operator);
  const style = isAlarm(one) ? "alarm" : one.severity === "warning" ? "grave" : null;
  return el("div", { class: "finding" },
    el("p", { class: style }, one.text),
    (one.advice || anomaly) && el("p", { class: "soft" }, one.advice, " ", anomaly && stepPairLink(anomaly)),
    stacks && el("pre", {}, String(stacks)),
    operators?.length > 0 && note(`The last operators that were recorded: ${operators.join(", ")}.`),
    steps?.length > 0 && note(`The last steps took ${steps.map((step) => duration(step.seconds)).join(", ")}.`));
}

const stepPairLink = (anomaly) => anomaly.step_pair != null && el("a", { href: linkTo("timeline", { anomaly: anomaly.step_pair }) }, "See the slow step");

function AcceptButton({ profile }) {
  const [answer, setAnswer] = useState("");
  const accept = () => fetch(onServer("baseline", profile), { method: "POST" }).then((response) => response.text(), () => "The exporter does not answer.").then(setAnswer);
  return el("p", {}, button("Accept this speed as normal", accept), " ", el("span", { role: "status" }, answer));
}

function findingsCard(profile, served) {
  const { diagnoses } = profile;
  const canTell = profile.operators.length + profile.kernels.length > 0 && !profile.incomplete;
  const failed = profile.live?.state === "failed" && !diagnoses.some((one) => one.code === "crash");
  const alarmed = failed || diagnoses.some(isAlarm) || faultsOf(profile).length > 0;
  return el("section", { key: "findings", class: `card w12 findings ${alarmed ? "alarm" : ""}`, "aria-label": "Findings" },
    el("h2", {}, "Findings"),
    failed && el("p", { class: "alarm" }, "The job failed, or was interrupted."),
    // A report that release 0.1 saved has only the sentences.
    diagnoses.length ? diagnoses.map((one) => diagnosisBlock(one, profile)) : profile.findings.map((text) => el("p", {}, text)),
    !profile.findings.length && !failed && el("p", {}, canTell ? "Nothing stands out." : "There is too little here to judge by."),
    served && faultsOf(profile).length > 0 && el(AcceptButton, { profile }),
    caveats(profile, undefined, ...(profile.operators.length + profile.kernels.length ? [] : ["operators"])));
}

function tiles(profile) {
  const train = mainPhase(profile);
  const now = profile.live?.state === "running" ? profile.live.history.at(-1) : null;
  const fullest = [...profile.memory].sort((a, b) => b.peak_bytes - a.peak_bytes)[0];
  const total = (rows, field) => (rows.length ? sum(rows.map((row) => row[field])) : null);
  const busiest = [...profile.models].sort((a, b) => b.inferences - a.inferences)[0];
  const of = profile.models.length > 1 ? ` of ${busiest.model}` : "";
  const pace = profile.live?.serving ? [
    ["Inferences", count(total(profile.models, "inferences"))],
    ["Inferences a second", digits(now?.inferences_per_second)],
    [`p50${of}`, duration(busiest?.p50_seconds)],
    [`p99${of}`, duration(busiest?.p99_seconds)],
    ["Busy", percent(now?.inference_ratio)],
  ] : [
    ["Steps", count(train?.steps)],
    now?.steps_per_second ? ["Step time", duration(1 / now.steps_per_second)] : ["Mean step time", duration(train && train.total_seconds / train.steps)],
    ["Samples a second", digits(now?.samples_per_second)],
  ];
  const sampled = profile.live?.recorded_seconds != null ? ", sampled" : "";
  const figures = [
    ...pace,
    [`Operator calls${sampled}`, count(total(profile.operators, "calls"))],
    [`Compute${sampled}`, duration(profile.seconds_by_kind.compute)],
    [`Copies${sampled}`, duration(profile.elapsed_by_kind.copy ?? profile.seconds_by_kind.copy)],
    ["GPU kernels", count(total(profile.kernels, "calls"))],
    ["Kernel time", duration(total(profile.kernels, "total_seconds"))],
    ...(profile.allocations.length ? profile.memory.map((one) => [`On ${one.device}`, bytes(one.peak_bytes)]) : [[`Peak on ${fullest?.device}`, bytes(fullest?.peak_bytes)]]),
  ];
  return el("div", { key: "tiles", class: "tiles w12" }, figures.filter(([, value]) => value).map(([name, value]) =>
    el("div", { key: name, class: "card" }, el("h2", {}, name), el("b", {}, value))));
}

const mainPhase = (profile) => profile.phases.find((phase) => phase.phase === "train") ?? profile.phases[0];

function sharesOf(parts) {
  const total = sum(Object.values(parts));
  return Object.keys(PARTS).map((part) => [part, (parts[part] ?? 0) / total]).filter(([, share]) => share >= 0.005);
}

const splitBar = (shares) => el("div", { class: "split" }, shares.map(([part, share]) =>
  el("i", { key: part, style: `flex:${share};background:var(--${part})`, title: `${part} ${percent(share)}` })));

function partsCard(profile) {
  const phases = profile.phases.filter((phase) => sharesOf(phase.parts).length);
  const row = (phase) => el("div", { key: phase.phase },
    splitBar(sharesOf(phase.parts)),
    el("div", { class: "legend" }, el("b", {}, `${phase.phase}, ${duration(phase.total_seconds)}`), sharesOf(phase.parts).map(([part, share]) =>
      el("span", { key: part }, el("i", { style: `background:var(--${part})` }), `${PARTS[part]} (${part}) ${Math.round(100 * share)}%`))));
  return phases.length > 0 && card(12, "Where the loop's time went, since the start", phases.map(row),
    note("Timers give the lengths, and samples of the stack say what filled the time between MXNet's calls."));
}

const placeOf = (line) => `${line.is_exact ? "" : "just before "}${line.file.split("/").at(-1)}:${line.line} in ${line.function}`;
const partColumn = (heading, part) => numberColumn(heading, (line) => (line.within ? null : line.parts[part]), percent);

const hotLinesCard = (profile) => tableCard(12, "Hot lines", profile.hot_lines, [
  textColumn("line", placeOf, (text, line) => el("span", { title: line.file }, text)),
  textColumn("inside a", (line) => line.within),
  meterColumn("share", (line) => line.share, percent),
  partColumn("own code", "python"),
  partColumn("calling MXNet", "dispatch"),
  partColumn("data", "data"),
  partColumn("and waits for the engine", "engine"),
], { first: 6, keyOf: (line) => `${line.file} ${placeOf(line)} ${line.within}` }, note("These are recent shares of the loop's time, from samples of its stack."));

function runCard({ run }) {
  const facts = run && Object.entries({
    command: run.command, host: run.host, CPU: run.cpu, cores: run.cores, GPUs: run.gpus.join(", "), ...run.versions,
    ...Object.fromEntries(Object.entries(run.batch_shapes).map(([phase, shape]) => [`batch of ${phase}`, shape])),
    hybridized: run.hybridized, optimizer: run.optimizer, ...run.variables,
  }).filter(([, value]) => value);
  return facts && card(12, "What was run", el("dl", { class: "facts" }, facts.map(([what, value]) => el("div", { key: what }, el("dt", {}, what), el("dd", {}, value)))));
}

function historyCards(profile) {
  const { history: points, serving } = profile.live;
  const hasSamples = points.some((point) => point.samples_per_second != null);
  const parts = linesOf(points, "parts").filter((line) => most(points.map(line.of)) > 0.05).map((line) => ({ ...line, colour: line.name }));
  const kinds = [lineOf("compute", "compute_ratio"), lineOf("copies", "copy_ratio"), lineOf("data wait", "data_wait_ratio")];
  const load = [lineOf("CPU, of its limit", "cpu_ratio"), ...(serving ? [lineOf("in an inference", "inference_ratio")] : []), ...linesOf(points, "gpu_utilization")];
  return [
    ...(serving ? [
      chartCard(4, "Traffic", profile, [lineOf("inferences/s", "inferences_per_second")], digits),
      chartCard(4, "Latency", profile, [lineOf("p50", "p50_seconds"), lineOf("p99", "p99_seconds")], duration),
    ] : [
      chartCard(4, "Throughput", profile, [hasSamples ? lineOf("samples/s", "samples_per_second") : lineOf("steps/s", "steps_per_second")], digits),
      chartCard(4, "Share of the time", profile, parts.length ? parts : kinds, percent),
    ]),
    chartCard(4, "Utilization", profile, load, percent),
  ];
}

const modelsCard = (profile) => (profile.live?.serving || !profile.phases.length) && tableCard(12, "Models, since the start", profile.models, [
  textColumn("model", (row) => row.model),
  meterColumn("total", (row) => row.total_seconds, duration),
  numberColumn("inferences", (row) => row.inferences, count),
  numberColumn("mean batch", (row) => row.samples && row.samples / row.inferences, digits),
  numberColumn("p50", (row) => row.p50_seconds, duration),
  numberColumn("p99", (row) => row.p99_seconds, duration),
], { keyOf: (row) => row.model });

const anomaliesCard = (profile) => profile.live && tableCard(12, "Anomalies", profile.anomalies, [
  numberColumn("time", (row) => row.time, clock),
  textColumn("pattern", (row) => row.pattern.replace("_", " "), (text, row) => el("span", { class: `pill ${row.pattern}` }, text)),
  textColumn("outcome", (row) => (row.ended == null ? "" : `${row.accepted ? "accepted" : "ended"} ${clock(row.ended)}`)),
  textColumn("what happened", (row) => row.text, (text, row) => [text, " ", stepPairLink(row)]),
], { first: 5, keyOf: (row) => row.step_pair });

const overview = ({ profile, served }) => [
  findingsCard(profile, served),
  tiles(profile),
  partsCard(profile),
  ...(profile.live ? historyCards(profile) : []),
  modelsCard(profile),
  anomaliesCard(profile),
  hotLinesCard(profile),
  operatorsCard(profile, 6),
  kernelsCard(profile, 6),
  runCard(profile),
];
