const timedColumns = [numberColumn("calls", (row) => row.calls, count), meterColumn("time", (row) => row.total_seconds, duration)];
const fieldColumn = (field) => textColumn(field, (row) => row[field]);

function operatorsCard(profile, first) {
  const slow = new Set(faultsOf(profile).map((anomaly) => anomaly.operator));
  return tableCard(12, "Operators, by time", profile.operators.filter((row) => row.kind !== "bookkeeping"), [
    textColumn("operator", (row) => row.name, (name) => el("a", { href: linkTo("operators", { operator: name }) }, name)),
    fieldColumn("device"),
    meterColumn("share", (row) => row.share, percent, (row) => (slow.has(familyOf(row.name)) ? "slow" : row.kind)),
    numberColumn("calls", (row) => row.calls, count),
    numberColumn("total", (row) => row.total_seconds, duration),
    numberColumn("mean", (row) => row.total_seconds / (row.calls || 1), duration),
    ...["p50", "p99", "max"].map((name) => numberColumn(name, (row) => row[`${name}_seconds`], duration)),
  ], { first, keyOf: (row) => `${row.device} ${row.name}` }, caveats(profile, "operators", "percentiles"));
}

const kernelsCard = (profile, first) => tableCard(12, "GPU kernels", profile.kernels, [
  textColumn("kernel", (row) => row.label || row.name, (label, row) => (label === row.name ? label : el("details", {}, el("summary", {}, label), el("code", {}, row.name)))),
  fieldColumn("device"),
  numberColumn("share", (row) => row.share, percent),
  ...timedColumns,
], { first, keyOf: (row) => `${row.device} ${row.label || row.name}` }, caveats(profile, "operators"));

// Its bins are about 10% wide, so the axis is logarithmic.
function Distribution({ bins }) {
  const data = [bins.map(([edge]) => Math.log10(Math.max(edge, 1))), bins.map(([, calls]) => calls)];
  const label = known((power) => duration(10 ** power / 1e6));
  const [element, plot] = usePlot((into) => new uPlot({
    width: into.clientWidth, height: CHART_HEIGHT,
    scales: { x: { time: false, range: (_, low, high) => [low - 0.1, high + 0.1] }, y: { range: (_, low, high) => [0, high * 1.05] } },
    axes: [axis({ size: 26, space: 70, values: (_, powers) => powers.map(label) }), axis({ size: 58 })],
    series: [
      { label: "up to", value: (_, power) => label(power) || "–" },
      { label: "traced calls", stroke: () => colour("c0"), fill: () => colour("c0"), paths: uPlot.paths.bars({ size: [0.8, 24] }), points: { show: false } },
    ],
  }, data, into), []);
  useEffect(() => plot.current.setData(data), [sum(data[1])]);
  return el("div", { ref: element, class: "chart" });
}

function operatorCards(profile, name) {
  const bins = own(profile.views?.distributions, name);
  const layers = (profile.graph?.nodes ?? []).filter((node) => node.operator === familyOf(name));
  const heading = useRef();
  useEffect(() => heading.current.focus(), [name]);
  return [
    el("h2", { key: "name", ref: heading, class: "title", tabIndex: -1 }, name, " ", el("a", { href: linkTo("timeline", { search: name }) }, "In the timeline"), " ", el("a", { href: linkTo("operators") }, "Close")),
    card(6, "Time of a call", bins?.length ? el(Distribution, { key: name, bins }) : note("None of its calls was traced, so this source has no distribution.")),
    layersCard(6, "Its layers and their shapes", layers, profile, 8) || card(6, "Its layers and their shapes", note("No layer is known to use it.")),
  ];
}

function copiesCard(profile) {
  const reasons = (copy) => Object.entries(copy.reasons).sort((a, b) => b[1] - a[1]).map(([reason, size]) => `${reason} ${bytes(size)}`).join(", ");
  return tableCard(12, "Copies", profile.copies, [
    textColumn("direction", (row) => row.direction.replaceAll("_", " ")),
    numberColumn("calls", (row) => row.calls, count),
    meterColumn("time", (row) => row.elapsed_seconds ?? row.total_seconds, duration),
    numberColumn("bytes", (row) => row.bytes, bytes),
    textColumn("why", reasons),
  ], { keyOf: (row) => row.direction }, profile.live && note("Bytes and time cover different copies."), caveats(profile, "copies"));
}

const OperatorDetail = ({ profile, name }) => operatorCards(profile, name);

const operatorsView = ({ profile, route }) => [
  route.operator != null && el(OperatorDetail, { key: "detail", profile, name: route.operator }),
  operatorsCard(profile),
  kernelsCard(profile),
  copiesCard(profile),
  tableCard(12, "Ranges and markers", profile.ranges, [fieldColumn("domain"), fieldColumn("name"), ...timedColumns]),
  tableCard(12, "Counters", profile.counters, [fieldColumn("domain"), fieldColumn("name"), numberColumn("last value", (row) => row.value, count)]),
  tableCard(12, "The engine's bookkeeping", profile.operators.filter((row) => row.kind === "bookkeeping"), [fieldColumn("name"), fieldColumn("device"), ...timedColumns]),
  tableCard(12, "C API, mostly waiting for the operators above", profile.c_api, [fieldColumn("name"), ...timedColumns], { first: 10 }),
];
