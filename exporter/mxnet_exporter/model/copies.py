"""Why data moves."""

from __future__ import annotations

from typing import Dict

INPUT, RESULTS, GRADIENTS, CHECKPOINT = "input", "results", "gradients", "checkpoint"
PARAMETERS, GRAPH, OTHER = "parameters", "graph", "other"
WITHIN_GPU = "within_gpu"  # a direction

Reasons = Dict[str, Dict[str, int]]  # bytes, by direction and then by reason


def by_direction(reasons: Reasons) -> dict[str, int]:
    return {direction: sum(sizes.values()) for direction, sizes in reasons.items()}


def added(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return {key: first.get(key, 0) + second.get(key, 0) for key in {**first, **second}}
