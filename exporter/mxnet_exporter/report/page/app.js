const REFRESH_MILLISECONDS = 2000;
const embedded = JSON.parse(document.getElementById("report").textContent);
const served = embedded === null;
let report = embedded ?? { profiles: [], comparisons: [], ranks: [] };
let trouble = "";

function barContent() {
  const profile = served && report.profiles[0];
  const title = el("h1", {}, "mxnet-exporter");
  if (!profile) return [title, served && el("span", { class: "soft" }, trouble || "Waiting for a process that uses MXNet…")];
  const { live } = profile;
  const stale = live.age_seconds > 15 && ["starting", "running"].includes(live.state);
  const problem = trouble || (stale && `no data for ${duration(live.age_seconds)}`);
  const state = live.idle ? "idle" : live.serving && live.state === "running" ? "serving" : live.state;
  const choose = (event) => { location.search = new URLSearchParams({ rank: event.target.value }); };
  return [
    title,
    el("span", { class: `pill ${problem ? "lost" : state}` }, problem || state),
    el("span", { class: "soft" }, [live.mxnet_version && `MXNet ${live.mxnet_version}`, `rank ${live.rank}`, duration(profile.seconds)].filter(Boolean).join(" · ")),
    el("nav", {},
      report.ranks.length > 1 && el("select", { "aria-label": "rank", onchange: choose },
        report.ranks.map((rank) => el("option", { value: rank, selected: rank === live.rank ? "" : null }, `rank ${rank}`))),
      el("a", { href: "metrics" }, "metrics"),
      el("a", { href: withRank("trace.json", profile), download: "trace.json" }, "trace"),
      el("a", { href: withRank("graph.json", profile) }, "graph")),
  ];
}

view.redraw = () => {
  const scrollers = () => [...document.querySelectorAll(".canvas, .card")];
  const scrolled = scrollers().map((node) => [node.scrollLeft, node.scrollTop]);
  if (document.activeElement.tagName !== "SELECT") document.getElementById("bar").replaceChildren(...barContent().filter(Boolean));
  document.getElementById("profiles").replaceChildren(
    ...report.comparisons.map(comparisonArticle),
    ...report.profiles.map((profile, index) => profileArticle(profile, index, served)));
  scrollers().forEach((node, index) => node.scrollTo(...(scrolled[index] ?? [0, 0])));
};

async function refresh() {
  const query = new URLSearchParams(location.search);
  query.set("page", "1");
  if (!document.hidden) {
    try {
      const response = await fetch(`report.json?${query}`);
      trouble = response.ok ? "" : await response.text();
      if (response.ok) report = await response.json();
    } catch {
      trouble = "the exporter does not answer; this is its last state";
    }
    if (getSelection().isCollapsed) view.redraw();
  }
  setTimeout(refresh, REFRESH_MILLISECONDS);
}

view.redraw();
if (served) refresh();
