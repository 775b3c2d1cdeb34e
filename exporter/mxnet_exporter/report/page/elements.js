// Names come from users' files, so text only ever enters the page as text nodes.
const SVG_TAGS = new Set(["svg", "g", "path", "rect", "line", "text", "title"]);

function el(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(3).filter((child) => child != null && child !== false));
  return node;
}

const known = (format) => (value) => (value == null ? "" : format(value));
const digits = (value) => (Math.abs(value) >= 100 ? Math.round(value) : +value.toPrecision(3)).toLocaleString("en-US", { maximumFractionDigits: 4 });
const scaled = (units) => known((value) => {
  const [size, unit] = units.find(([size]) => Math.abs(value) >= size) ?? units.at(-1);
  return `${digits(value / size)} ${unit}`;
});
const duration = scaled([[3600, "h"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]]);
const bytes = scaled([[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]]);
const count = known((value) => value.toLocaleString("en-US"));
const percent = known((value) => `${+(100 * value).toFixed(1)}%`);
const clock = known((time) => new Date(time * 1000).toLocaleTimeString("en-GB"));
const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const most = (values) => values.reduce((highest, value) => Math.max(highest, value ?? 0), 0);

const card = (width, title, ...children) =>
  el("section", { class: `card w${width}`, "aria-label": title }, el("h3", {}, title), children);
const note = (text) => el("p", { class: "note" }, text);

// What the reader has opened or folded, kept across refreshes.
const view = { longTables: new Set(), unfolded: new Map(), redraw() {} };

// A column is [heading, cell, class]. Columns that are empty throughout are left out.
function table(key, rows, columns, limit = 10) {
  const shown = view.longTables.has(key) ? rows : rows.slice(0, limit);
  const used = columns.filter(([, cell]) => shown.some((row) => cell(row)));
  const cells = (row) => used.map(([, cell, kind]) => {
    const content = cell(row) ?? "";
    return el("td", { class: kind, title: kind === "text" ? content : null }, content);
  });
  const showAll = () => { view.longTables.add(key); view.redraw(); };
  return [
    el("table", {},
      el("thead", {}, el("tr", {}, used.map(([heading, , kind]) => el("th", { class: kind }, heading)))),
      el("tbody", {}, shown.map((row) => el("tr", {}, cells(row))))),
    rows.length > shown.length && el("p", { class: "note" }, el("button", { onclick: showAll }, `Show all ${rows.length}`)),
  ];
}

function meterColumn(rows, valueOf, kindOf = () => null) {
  const highest = most(rows.map(valueOf));
  const bar = (row) => highest > 0 && valueOf(row) != null
    ? el("i", { class: kindOf(row), style: `width:${(100 * valueOf(row)) / highest}%` }) : "";
  return ["", bar, "meter"];
}
