const BOX = { width: 250, height: 38, across: 14, down: 14, margin: 50 };
const MOST_BOXES_AT_FIRST = 26;
const secondsOf = (node) => (node.forward_seconds ?? 0) + (node.backward_seconds ?? 0);

// A block is { name, nodes, parts }; a single node is a block without parts. Blocks follow the
// prefixes of the layers' names.
function blocksOf(nodes, depth = 1) {
  const groups = new Map();
  for (const node of nodes) {
    const words = node.layer.split("_");
    const name = words.length > depth && words[depth - 1] ? words.slice(0, depth).join("_") : null;
    const key = name ?? node;
    if (groups.has(key)) groups.get(key).push(node); else groups.set(key, [node]);
  }
  return [...groups].flatMap(([name, members]) => {
    if (members.length < 3) return members.map((node) => ({ name: node.layer, nodes: [node] }));
    const parts = blocksOf(members, depth + 1);
    if (parts.length === 1) return parts;
    return [{ name, nodes: members, parts: parts.length > 20 && parts.every((part) => !part.parts) ? unitsOf(name, parts) : parts }];
  });
}

// Cuts a long stage where all its data passes through one node, which is between its residual units.
function unitsOf(name, leaves) {
  const lastUse = new Map(leaves.flatMap((leaf, index) => leaf.nodes[0].inputs.map((input) => [input, index])));
  const units = [[]];
  let reach = most(leaves[0].nodes[0].inputs.map((input) => lastUse.get(input)));
  leaves.forEach((leaf, index) => {
    units.at(-1).push(leaf);
    const forks = (lastUse.get(leaf.name) ?? 0) > index + 1;
    if (reach <= index && units.at(-1).length >= (forks ? 5 : 16) && leaves.length - index > 3) units.push([]);
    reach = Math.max(reach, lastUse.get(leaf.name) ?? 0);
  });
  if (units.length === 1) return leaves;
  return units.map((parts, index) => ({ name: `${name}, part ${index + 1}`, nodes: parts.flatMap((part) => part.nodes), parts }));
}

function unfoldAtFirst(blocks) {
  const unfolded = new Set();
  for (let shown = blocks; ;) {
    const fits = shown.filter((block) => block.parts && shown.length + block.parts.length - 1 <= MOST_BOXES_AT_FIRST);
    const next = fits.sort((a, b) => sum(b.nodes.map(secondsOf)) - sum(a.nodes.map(secondsOf)))[0];
    if (!next) return unfolded;
    unfolded.add(next.name);
    shown = shown.flatMap((block) => (block === next ? block.parts : [block]));
  }
}

const allFolds = (blocks) => blocks.flatMap((block) => (block.parts ? [block.name, ...allFolds(block.parts)] : []));
const visibleBoxes = (blocks, unfolded, parent) => blocks.flatMap((block) =>
  block.parts && unfolded.has(block.name) ? visibleBoxes(block.parts, unfolded, block) : [{ ...block, parent }]);

function layOut(graph, boxes) {
  const position = new Map(graph.nodes.map((node, index) => [node.layer, index]));
  const boxOf = new Map(boxes.flatMap((box) => box.nodes.map((node) => [node.layer, box])));
  const edges = [];
  boxes.sort((a, b) => position.get(a.nodes.at(-1).layer) - position.get(b.nodes.at(-1).layer));
  for (const box of boxes) {
    const sources = new Map();
    for (const node of box.nodes) {
      const inputs = node.inputs.filter((input) => boxOf.has(input));
      const onPath = node.critical && most(inputs.map((input) => graph.nodes[position.get(input)].critical ? position.get(input) + 1 : 0));
      for (const input of inputs.filter((input) => boxOf.get(input).row != null)) {
        sources.set(boxOf.get(input), sources.get(boxOf.get(input)) || onPath === position.get(input) + 1);
      }
    }
    box.row = most([...sources.keys()].map((source) => source.row + 1));
    box.critical = box.nodes.some((node) => node.critical);
    for (const [from, critical] of sources) edges.push({ from, to: box, critical });
  }
  for (const box of boxes.filter((box) => box.row === 0).slice(1)) {  // such as a weight being prepared
    const users = edges.filter((edge) => edge.from === box).map((edge) => edge.to.row);
    if (users.length) box.row = Math.min(...users) - 1;
  }
  const rows = [];
  for (const box of boxes) (rows[box.row] ??= []).push(box);
  for (const row of rows.filter(Boolean)) {
    row.sort((a, b) => b.critical - a.critical).forEach((box, column) => {
      box.x = BOX.margin + column * (BOX.width + BOX.across);
      box.y = 2 + box.row * (BOX.height + BOX.down);
    });
  }
  return edges;
}

function drawEdge({ from, to, critical }) {
  const [x1, y1, x2, y2] = [from.x + BOX.width / 2, from.y + BOX.height, to.x + BOX.width / 2, to.y];
  const [start, end, bulge] = [y1 - BOX.height / 2, y2 + BOX.height / 2, Math.min(from.x, to.x) - BOX.margin];
  const d = to.row - from.row > 1 && from.x === to.x
    ? `M${from.x},${start}C${bulge},${start} ${bulge},${end} ${to.x},${end}`
    : `M${x1},${y1}C${x1},${y2} ${x2},${y2 - BOX.down} ${x2},${y2}`;
  return el("path", { class: critical ? "edge critical" : "edge", d });
}

function describeNode(node) {
  return [
    `${node.layer} (${node.operator})`,
    node.fused?.length && `One fused kernel for: ${node.fused.join(", ")}`,
    ...node.inputs.map((input, index) => `from ${input} ${node.input_shapes[index]?.join("×") ?? ""}`),
    node.forward_seconds != null && `forward ${duration(node.forward_seconds)}`,
    node.backward_seconds != null && `backward ${duration(node.backward_seconds)}`,
    !node.exact && (node.candidates.length ? `The mean of these candidates: ${node.candidates.join(", ")}`
      : "Some of its time may be in a fused kernel that could not be placed."),
    ...Object.entries(node.memory_bytes).map(([kind, size]) => `${kind} ${bytes(size)}`),
    ...Object.entries(node.by_device ?? {}).map(([device, share]) =>
      `on ${device}: ${duration(secondsOf(share))}, ${bytes(sum(Object.values(share.memory_bytes)))}`),
  ].filter(Boolean).join("\n");
}

function drawBox(box, slowest, slowLayers, toggle) {
  const [node] = box.nodes;
  const seconds = sum(box.nodes.map(secondsOf));
  const timed = box.nodes.some((member) => member.forward_seconds != null || member.backward_seconds != null);
  const fold = box.parts ? box : box.parent;
  const classes = {
    node: true, folds: fold, critical: box.critical,
    doubt: box.nodes.some((member) => !member.exact), slow: box.nodes.some((member) => slowLayers.has(member.layer)),
  };
  const shorten = (text, length) => (text.length > length ? `…${text.slice(1 - length)}` : text);
  const detail = box.parts ? `${box.nodes.length} operators` : `${node.fused?.length ? `${node.fused.length} fused` : node.operator} ${node.input_shapes[0]?.join("×") ?? ""}`;
  return el("g", {
    class: Object.keys(classes).filter((name) => classes[name]).join(" "),
    transform: `translate(${box.x},${box.y})`, onclick: () => fold && toggle(fold.name),
  },
    el("title", {}, box.parts ? `${box.name}: click to unfold` : describeNode(node)),
    el("rect", { width: BOX.width, height: BOX.height, rx: 7, fill: `color-mix(in srgb, var(--hot) ${(75 * seconds) / (slowest || 1)}%, var(--card))` }),
    el("text", { x: 9, y: 16 }, `${box.parts ? "▸ " : ""}${shorten(box.name, 25)}`),
    el("text", { x: 9, y: 31, class: "detail" }, shorten(detail, 38)),
    el("text", { x: BOX.width - 8, y: 16, "text-anchor": "end" }, timed ? duration(seconds) : ""));
}

function graphCard(key, graph, slowLayers, remeasure) {
  const blocks = blocksOf(graph.nodes);
  const unfolded = view.unfolded.get(key) ?? unfoldAtFirst(blocks);
  const show = (names) => { view.unfolded.set(key, new Set(names)); view.redraw(); };
  const toggle = (name) => show(unfolded.has(name) ? [...unfolded].filter((other) => other !== name) : [...unfolded, name]);
  const boxes = visibleBoxes(blocks, unfolded);
  const edges = layOut(graph, boxes);
  const slowest = most(boxes.map((box) => sum(box.nodes.map(secondsOf))));
  return card(6, `The network${graph.shape ? `, on ${graph.shape}` : ""}`,
    el("div", { class: "tools" },
      el("button", { onclick: () => show(allFolds(blocks)) }, "Unfold all"),
      el("button", { onclick: () => show([]) }, "Fold all"),
      remeasure),
    el("div", { class: "canvas" },
      el("svg", { width: most(boxes.map((box) => box.x)) + BOX.width + BOX.margin, height: most(boxes.map((box) => box.y)) + BOX.height + 4 },
        edges.map(drawEdge), boxes.map((box) => drawBox(box, slowest, slowLayers, toggle)))),
    note("Warmer is slower, forward and backward together. Blue is the critical path. A dashed box holds a time that could be another node's. Click a block to unfold it, or a layer to fold its block."));
}
