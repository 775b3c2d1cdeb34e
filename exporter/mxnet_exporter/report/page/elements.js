// Names come from users' files. They enter the page only as text nodes, or as text on a canvas.
const { h: el, render, Fragment, useState, useEffect, useMemo, useRef, useErrorBoundary, uPlot, dagre } = libraries;

const known = (format) => (value) => (value == null ? "" : format(value));
const digits = known((value) => (Math.abs(value) >= 100 ? Math.round(value) : +value.toPrecision(3)).toLocaleString("en-US", { maximumFractionDigits: 4 }));
const scaled = (units) => known((value) => {
  const [size, unit] = units.find(([size]) => Math.abs(value) >= size) ?? units.at(-1);
  return value ? `${digits(value / size)} ${unit}` : "0";
});
const duration = scaled([[3600, "h"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]]);
const bytes = scaled([[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]]);
const rate = (unit) => known((value) => `${digits(value / 1e9)} G${unit}/s`);
const count = known((value) => value.toLocaleString("en-US"));
const percent = known((value) => `${+(100 * value).toFixed(1)}%`);
const clock = known((time) => new Date(time * 1000).toLocaleTimeString("en-GB"));
const age = (seconds) => (seconds < 120 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`);
const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const most = (values) => values.reduce((highest, value) => Math.max(highest, value ?? 0), 0);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);

const titleOf = (profile) => profile.source + (profile.number ? ` #${profile.number}` : "");
const familyOf = (operator) => operator.replace(/^_backward_/, "");
const secondsOf = (node) => (node.forward_seconds ?? 0) + (node.backward_seconds ?? 0);
const isAlarm = (diagnosis) => diagnosis.severity === "critical" || ["drift", "spikes"].includes(diagnosis.code);
const faultsOf = (profile) => (profile.live?.standing ?? profile.anomalies).filter((anomaly) => anomaly.pattern !== "larger_input");

// The key keeps a card's state and focus when others come and go around it.
const card = (width, title, ...children) =>
  el("section", { key: title, class: `card w${width}`, "aria-label": title }, el("h2", {}, title), ...children);
const note = (text) => el("p", { class: "note" }, text);
// A warning stands beside the figures that it is about. One with no topic is about the whole profile.
const caveats = (profile, ...topics) => profile.warnings.filter((text) => topics.includes(own(profile.warning_topics, text))).map(note);
const button = (text, onClick, more = {}) => el("button", { type: "button", onClick, ...more }, text);
const searchBox = (label, value, onChange, more = {}) =>
  el("input", { type: "search", placeholder: label, "aria-label": label, value, onInput: (event) => onChange(event.target.value), ...more });

// All that names a view is in the address's fragment, as in #operators?rank=1&operator=dot.
function currentRoute() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { rank: new URLSearchParams(location.search).get("rank") ?? undefined, ...Object.fromEntries(new URLSearchParams(query)), view };
}

function linkTo(view, more = {}) {
  const { rank, profile } = currentRoute();
  const query = new URLSearchParams(Object.entries({ rank, profile, ...more }).filter(([, value]) => value != null)).toString();
  return `#${view}${query && "?"}${query}`;
}

const onServer = (path, profile, more = {}) => `${path}?${new URLSearchParams({ rank: profile.live.rank, ...more })}`;
