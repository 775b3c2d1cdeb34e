"""What was run, and on what."""

from __future__ import annotations

from msgspec import structs

from ...model.report import RunRecord
from ...model.window import BY_TIMER
from .snapshot import Snapshot


def record_of(snapshot: Snapshot) -> RunRecord | None:
    latest, (starved, known) = snapshot.latest, snapshot.totals.starved
    if latest.surroundings is None:
        return None
    graph = snapshot.graphs.latest()
    nodes = graph.nodes if graph and BY_TIMER in graph.methods else []
    # A loss is often left out of the graph, so only the layers with parameters tell.
    kinds = {node.is_in_graph for node in nodes if node.has_parameters}
    return RunRecord(
        **structs.asdict(latest.surroundings),
        started=snapshot.info.started,
        cores=latest.process.get("process_cpu_limit_cores"),
        gpus=[gpu.model for gpu in latest.gpus if gpu.in_use],
        batch_shapes={one.phase: one.shape for one in snapshot.graphs.all if one.shape},
        hybridized="partly" if len(kinds) > 1 else "yes" if True in kinds else "no" if kinds else None,
        starved_share=starved / known if known else None,
        page_fault_share=snapshot.totals.page_fault_share,
    )
