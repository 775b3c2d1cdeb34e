"""The share of time that has its layer, with MXNet's GPU build on the stand-in: fusion.py

Set the stand-in up as tests/standin/README.md says. Each network trains under `watch` for at least 25 steps.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.processes import ROOT
from support.watching import graph_on_gpus

if __name__ == "__main__":
    for words in ("resnet", "resnet amp", "resnet module", "lstm", "lstm module"):
        graph, _ = graph_on_gpus(ROOT / ".venvs/gpu/bin/python", *words.split())
        groups = sum(bool(node["fused"]) for node in graph["nodes"])
        print(f"| {words} | {graph['attributed_share']:.1%} | {groups} |", flush=True)
