const BOX = { width: 250, height: 38 };
const BOXES_AT_FIRST = 26;
const MOST_BOXES = 400; // more take too long to lay out

function layOut(boxes) {
  const layout = new dagre.graphlib.Graph().setGraph({ ranksep: 18, nodesep: 24, edgesep: 16, marginx: 4, marginy: 4 });
  const places = new Map(boxes.flatMap((box, index) => box.nodes.map((node) => [node.layer, { node, index }])));
  const order = new Map([...places.keys()].map((layer, position) => [layer, position]));
  boxes.forEach((_, index) => layout.setNode(index, { ...BOX }));
  const backwards = [];
  for (const { node, index } of places.values()) {
    const sources = node.inputs.filter((input) => places.has(input));
    const onPath = node.critical && sources.filter((input) => places.get(input).node.critical && order.get(input) < order.get(node.layer)).sort((a, b) => order.get(a) - order.get(b)).at(-1);
    for (const source of sources.filter((input) => places.get(input).index !== index)) {
      const from = places.get(source).index;
      const critical = source === onPath || Boolean(layout.edge(from, index)?.critical);
      if (from > index) backwards.push([from, index]);
      else layout.setEdge(from, index, { critical, weight: critical ? 4 : 1 });
    }
  }
  // Left to itself, dagre breaks a recurrence at any of its edges.
  for (const [from, to] of backwards) {
    const recurs = dagre.graphlib.alg.preorder(layout, `${to}`).includes(`${from}`);
    if (!recurs) layout.setEdge(from, to, {});
    else if (!layout.edge(to, from)) layout.setEdge(to, from, { recurs });
  }
  dagre.layout(layout);
  return layout;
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

function drawBox(box, place, { slowest, slowLayers, isFound, choose }) {
  const [node] = box.nodes;
  const seconds = sum(box.nodes.map(secondsOf));
  const timed = box.nodes.some((member) => member.forward_seconds != null || member.backward_seconds != null);
  const tests = { critical: (one) => one.critical, doubt: (one) => !one.exact, slow: (one) => slowLayers.has(one.layer), found: isFound };
  const shorten = (text, length) => (text.length > length ? `…${text.slice(1 - length)}` : text);
  const detail = box.parts ? `${box.nodes.length} operators` : `${node.fused.length ? `${node.fused.length} fused` : node.operator} ${node.input_shapes[0]?.join("×") ?? ""}`;
  const onKeyDown = (event) => { if (["Enter", " "].includes(event.key)) { event.preventDefault(); choose(box); } };
  return el("g", {
    key: box.nodes[0].layer, class: ["node", ...Object.keys(tests).filter((name) => box.nodes.some(tests[name]))].join(" "),
    transform: `translate(${place.x - BOX.width / 2},${place.y - BOX.height / 2})`,
    tabindex: 0, role: "button", "aria-label": box.name, onClick: () => choose(box), onKeyDown,
  },
    el("title", {}, box.parts ? `${box.name}: click to unfold` : describeNode(node)),
    el("rect", { ...BOX, rx: 7, fill: `color-mix(in srgb, var(--hot) ${(70 * seconds) / (slowest || 1)}%, var(--card))` }),
    el("text", { x: 9, y: 16 }, `${box.parts ? "▸ " : ""}${shorten(box.name, 25)}`),
    el("text", { x: 9, y: 31, class: "detail" }, shorten(detail, 38)),
    el("text", { x: BOX.width - 8, y: 16, "text-anchor": "end" }, timed ? duration(seconds) : ""));
}

function Graph({ graph, slowLayers }) {
  const [choice, setChoice] = useState(null); // the folds that the reader has opened
  const [search, setSearch] = useState("");
  const [chosen, setChosen] = useState(null);
  const canvas = useRef();
  const wanted = search.trim().toLowerCase();
  const found = wanted ? graph.nodes.find((node) => node.layer.toLowerCase() === wanted) ?? graph.nodes.find((node) => node.layer.toLowerCase().includes(wanted)) : null;
  const folds = foldsOf(graph.nodes);
  const first = () => openedUpTo(folds, BOXES_AT_FIRST, foldsAround(folds, (node) => slowLayers.has(node.layer)));
  const structure = graph.nodes.map((node) => `${node.layer}<${node.inputs}`).join();
  const atFirst = useMemo(first, [structure, [...slowLayers].join()]);
  const open = new Set([...choice ?? atFirst, ...foldsAround(folds, (node) => node === found)]);
  const boxes = boxesOf(folds, open);
  const layout = useMemo(() => layOut(boxes), [structure, boxes.map((box) => box.id).join(), graph.nodes.map((node) => +node.critical).join("")]);
  useEffect(() => {
    const place = layout.node(boxes.findIndex((box) => box.nodes.some((node) => (found ? node === found : slowLayers.has(node.layer))))) ?? layout.node(0);
    const { clientWidth, clientHeight } = canvas.current;
    canvas.current.scrollTo(place.x - clientWidth / 2, place.y - clientHeight / 2);
  }, [found?.layer]);
  const choose = (box) => (box.parts ? setChoice([...open, box.id]) : setChosen(box.nodes[0].layer));
  const selected = boxes.find((box) => !box.parts && box.name === chosen);
  const style = { slowest: most(boxes.map((box) => sum(box.nodes.map(secondsOf)))), slowLayers, isFound: (node) => node === found || node.layer === chosen, choose };
  const { width, height } = layout.graph();
  const edge = ({ v, w }) => {
    const { critical, recurs, points } = layout.edge(v, w);
    return el("path", {
      key: `${v} ${w}`, class: critical ? "edge critical" : recurs ? "edge recurs" : "edge",
      "data-from": boxes[recurs ? w : v].name, "data-to": boxes[recurs ? v : w].name, d: `M${points.map(({ x, y }) => `${x},${y}`).join("L")}`,
    });
  };
  const isLarge = graph.nodes.length > MOST_BOXES;
  return el(Fragment, {},
    el("div", { class: "tools" },
      searchBox("Find a layer", search, setSearch),
      button(isLarge ? `Unfold the slowest ${MOST_BOXES}` : "Unfold all", () => setChoice(openedUpTo(folds, MOST_BOXES))),
      button("Fold all", () => setChoice([])),
      wanted && !found && el("span", { class: "note", role: "status" }, "No layer has that name.")),
    el("div", { class: "canvas", ref: canvas }, el("svg", { width, height }, layout.edges().map(edge), boxes.map((box, index) => drawBox(box, layout.node(index), style)))),
    selected && el("pre", { role: "status" }, describeNode(selected.nodes[0])),
    selected?.parent && button(`Fold ${selected.parent.name}`, () => setChoice([...open].filter((id) => id !== selected.parent.id))),
    note("Warmer is slower, forward and backward together. Blue is the critical path. A dashed box holds a time that could be another node's. Choose a block to unfold it, or a layer for its details."));
}
