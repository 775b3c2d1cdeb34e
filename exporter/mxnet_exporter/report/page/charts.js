const CHART = { width: 300, height: 130, left: 52, bottom: 18, top: 8 };

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 4, 6, 8, 10].map((step) => step * power).find((step) => step >= value);
}

// `series` maps a name to the value at a point. A gap in the data stays a gap.
function lineChart(title, points, series, format, events) {
  const lines = Object.entries(series).filter(([, valueOf]) => points.some((point) => valueOf(point) != null));
  if (points.length < 2 || !lines.length) return card(3, title, note(points.length < 2 ? "Gathering…" : "Not known for this job."));
  const { width, height, left, bottom, top } = CHART;
  const [first, last] = [points[0].time, points.at(-1).time];
  const ceiling = roundUp(most(lines.flatMap(([, valueOf]) => points.map(valueOf))));
  const x = (time) => left + ((width - left - 2) * (time - first)) / (last - first || 1);
  const y = (value) => height - bottom - ((height - bottom - top) * value) / ceiling;
  const pathOf = (valueOf) => points.map((point, index) => {
    const joined = index && valueOf(points[index - 1]) != null;
    return valueOf(point) == null ? "" : `${joined ? "L" : "M"}${x(point.time).toFixed(1)},${y(valueOf(point)).toFixed(1)}h0`;
  }).join("");
  const colour = (index) => `var(--c${index % 6})`;
  return card(3, title,
    el("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
      [0, ceiling / 2, ceiling].map((value) => [
        el("line", { class: "grid", x1: left, x2: width, y1: y(value), y2: y(value) }),
        el("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
      ]),
      events.filter((time) => time >= first && time <= last)
        .map((time) => el("line", { class: "event", x1: x(time), x2: x(time), y1: top, y2: y(0) })),
      lines.map(([, valueOf], index) => el("path", {
        d: pathOf(valueOf), fill: "none", stroke: colour(index), "stroke-width": 2, "stroke-linejoin": "round", "stroke-linecap": "round",
      })),
      el("text", { x: left, y: height - 2 }, clock(first)),
      el("text", { x: width, y: height - 2, "text-anchor": "end" }, clock(last))),
    el("div", { class: "legend" }, lines.map(([name, valueOf], index) =>
      el("span", {}, el("i", { style: `background:${colour(index)}` }), `${name} ${format(valueOf(points.at(-1)))}`))));
}

function historyCharts(profile) {
  const points = profile.live.history;
  const events = profile.anomalies.map((anomaly) => anomaly.time);
  const each = (field) => Object.fromEntries(
    points.flatMap((point) => Object.keys(point[field])).map((name) => [name, (point) => point[field][name]]));
  const throughput = points.some((point) => point.samples_per_second != null)
    ? { "samples/s": (point) => point.samples_per_second } : { "steps/s": (point) => point.steps_per_second };
  const pace = profile.live.serving ? [
    lineChart("Traffic", points, { "inferences/s": (point) => point.inferences_per_second }, known(digits), events),
    lineChart("Latency", points, { p50: (point) => point.p50_seconds, p99: (point) => point.p99_seconds }, duration, events),
  ] : [
    lineChart("Throughput", points, throughput, known(digits), events),
    lineChart("Share of each second", points, {
      compute: (point) => point.compute_ratio, copies: (point) => point.copy_ratio, "data wait": (point) => point.data_wait_ratio,
    }, percent, events),
  ];
  const busy = profile.live.serving ? { "in an inference": (point) => point.inference_ratio } : {};
  return [
    ...pace,
    lineChart("Utilization", points, { "CPU, of its limit": (point) => point.cpu_ratio, ...busy, ...each("gpu_utilization") }, percent, events),
    lineChart("Memory, at its peaks", points, each("memory_bytes"), bytes, events),
  ];
}
