"""Makes one layer of a running program truly slow. A file named `float64` or `repeated` asks for it, and names it."""

import gc
import json
import os
import re
import sys
from pathlib import Path

REPEATS, CELL_REPEATS = 24, 72  # most of a cell's tiny call is a fixed cost


def in_symbol(symbol, fault, is_slow):
    graph, nodes, moved = json.loads(symbol.tojson()), [], {}

    def add(operator, inputs, **attributes):
        name = f"planted_{operator.lower()}{len(nodes)}"
        nodes.append({"op": operator, "name": name, "inputs": inputs, "attrs": attributes})
        return [len(nodes) - 1, 0, 0]

    for number, node in enumerate(graph["nodes"]):
        first, *others = inputs = node["inputs"] = [[moved[at], *rest] for at, *rest in node["inputs"]] or [None]
        node["inputs"] = inputs = list(filter(None, inputs))
        planted = node["op"] in ("FullyConnected", "Convolution") and is_slow(node["name"]) and fault
        copies = CELL_REPEATS if re.search(r"_t\d+_", node["name"]) else REPEATS
        if planted == "float64":
            node["inputs"] = [add("Cast", [one], dtype="float64") for one in inputs]
        elif planted:
            node["inputs"] = [add("Concat", [first] * copies, dim="0", num_args=str(copies)), *others]
        nodes.append(node)
        if planted == "float64":
            add("Cast", [[len(nodes) - 1, 0, 0]], dtype="float32")
        elif planted:
            add("SliceChannel", [[len(nodes) - 1, 0, 0]], axis="0", num_outputs=str(copies))
        moved[number] = len(nodes) - 1
    heads, variables = [[moved[at], *rest] for at, *rest in graph["heads"]], [moved[at] for at in graph["arg_nodes"]]
    text = json.dumps({"nodes": nodes, "heads": heads, "arg_nodes": variables, "attrs": graph["attrs"]})
    return sys.modules["mxnet"].sym.load_json(text)


def in_block(block, fault):
    original = block.hybrid_forward

    def forward(F, x, weight, bias=None):
        if fault == "float64":
            return original(F, *(one.astype("float64") for one in (x, weight, bias) if one is not None)).astype(
                "float32"
            )
        copies = (
            F.np.concatenate([x] * REPEATS)
            if sys.modules["mxnet"].util.is_np_array()
            else F.concat(*[x] * REPEATS, dim=0)
        )
        return original(F, copies, weight, bias)[: len(x)]

    block.hybrid_forward = forward


def in_buckets(module, fault, is_slow):
    """Each bucket is bound anew, under another key."""
    generate, switch = module._sym_gen, module.switch_bucket

    def slowed(key):
        symbol, *names = generate(key[0] if isinstance(key, tuple) else key)
        return (in_symbol(symbol, fault, is_slow), *names)

    module._sym_gen = slowed
    module.switch_bucket = lambda key, *shapes: switch(key if isinstance(key, tuple) else (key,), *shapes)


def plant(fault, layer):
    """A cell that is unrolled is slowed at every position."""
    mx, is_slow = (
        sys.modules["mxnet"],
        re.compile(re.sub(r"_t\d+_", r"_t\\d+_", re.escape(layer)) + "(_fwd)?").fullmatch,
    )
    os.environ["MXNET_ELIMINATE_COMMON_EXPR"] = "0"  # which can fail on two layers that repeat one input
    for one in gc.get_objects():
        if issubclass(type(one), mx.mod.BucketingModule):
            in_buckets(one, fault, is_slow)
        elif issubclass(type(one), mx.gluon.HybridBlock) and one._cached_op:
            inputs, output = one._cached_graph
            one._cached_graph, one._cached_op = (inputs, in_symbol(output, fault, is_slow)), None
        elif issubclass(type(one), (mx.gluon.nn.Dense, mx.gluon.nn.Conv2D)) and is_slow(one.name):
            in_block(one, fault)


def plant_when_asked(*_):
    for path in (Path("float64"), Path("repeated")):
        if path.exists():
            layer = path.read_text()
            path.unlink()
            plant(path.name, layer)
