"""Finds the weights from which a step looks up some rows, and what it costs to go through the whole of them."""

from __future__ import annotations

from collections import defaultdict
from math import prod
from typing import Iterator, Sequence

from ...model.window import Table
from .sites import Site


def tables_in(forward: Sequence[Site], later: Sequence[Site], steps: int) -> Iterator[tuple[Site, Table]]:
    """`later` are the sites of the backward pass and the update. Tables of one shape share their cost evenly."""
    lookups: defaultdict[tuple[int, ...], dict[int, list[Site]]] = defaultdict(dict)  # by shape, then by weight
    for site in forward:
        inputs = site.usual_arrays()[0] if site.operator == "Embedding" else []
        if len(inputs) == 2 and inputs[0].shape and inputs[1].shape and not site.has("sparse_grad"):
            lookups[tuple(inputs[1].shape)].setdefault(inputs[1].identity, []).append(site)
    if not lookups:
        return
    others = {array.identity for site in forward if site.operator != "Embedding" for array in site.usual_arrays()[0]}
    for shape, by_weight in lookups.items():
        seconds = sum(site.seconds * _share_of(shape, site) for site in later) / steps / len(by_weight)
        for weight, sites in by_weight.items():
            rows = sum(prod(site.usual_arrays()[0][0].shape or ()) * site.calls for site in sites) / steps
            yield sites[0], Table(list(shape), rows, seconds, weight in others)


def _share_of(shape: tuple[int, ...], site: Site) -> float:
    """Of the elements that it goes through. One call may update several weights."""
    inputs, outputs = site.usual_arrays()
    shapes = [tuple(array.shape or ()) for array in (*inputs, *outputs) if not array.is_sparse]
    return shapes.count(shape) * prod(shape) / max(sum(map(prod, shapes)), 1)
