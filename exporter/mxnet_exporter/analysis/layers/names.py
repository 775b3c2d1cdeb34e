"""What each site of a forward pass is called as a layer."""

from __future__ import annotations

from collections import Counter
from typing import Container, Sequence

from ...model.symbol import LayerNames, layer_of
from .sites import Site


def layer_names(sites: Sequence[Site], weighted: Container[Site]) -> dict[Site, str]:
    """Sites that differ only in their device, or in how their pass was begun, are one layer."""
    wanted = _names_in_blocks([site for site in sites if not (site.name or site.members)], weighted)
    unique, names = LayerNames(), {}
    by_node: dict[object, str] = {}
    for site in sites:
        name = f"{layer_of(site.members[0])}_fused" if site.members else layer_of(site.name) or wanted[site]
        node = name, site.operator, *site.members
        names[site] = by_node.get(node) or by_node.setdefault(node, unique.claim(name))
    return names


def _names_in_blocks(sites: Sequence[Site], weighted: Container[Site]) -> dict[Site, str]:
    """A layer's own operator takes the layer's name, as it does once hybridized. The others are numbered."""
    by_block: dict[str, dict[object, list[Site]]] = {}
    for site in sites:
        place = site.operator, site.ordinal, site.is_in_block, "" if site.block else site.kind.network
        by_block.setdefault(site.block, {}).setdefault(place, []).append(site)
    names = {}
    for block, calls in by_block.items():
        main = [alike for alike in calls.values() if len(calls) == 1 or alike[0] in weighted]
        uses: Counter[str] = Counter()
        # The engine's order varies.
        for alike in sorted(calls.values(), key=lambda alike: (not alike[0].is_in_block, alike[0].ordinal)):
            stem = alike[0].operator.strip("_").lower()
            name = block if block and main == [alike] else f"{block}_{stem}{uses[stem]}".lstrip("_")
            uses[stem] += 1
            names.update(dict.fromkeys(alike, name))
    return names
