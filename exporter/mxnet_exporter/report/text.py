"""A report for the terminal."""

from __future__ import annotations

from collections import Counter
from typing import Iterator, Sequence

from ..errors import printable
from ..model.kinds import BOOKKEEPING, COMPUTE, COPY
from ..model.report import COPIES, LAYERS, MEMORY, OPERATORS, PERCENTILES, GraphNode, Operator, Profile, Report
from ..model.vitals import DATA, DISPATCH, ENGINE, PYTHON, Place
from ..units import duration, rate, size
from .summary import parts_text
from .text_comparison import comparison_lines
from .text_layout import bullets, count, heading, known, notes, percent, table


def render_text(report: Report, top: int) -> str:
    blocks = [line for comparison in report.comparisons for line in comparison_lines(comparison, top)]
    said = [text for comparison in report.comparisons for text in comparison.warnings]
    for profile in report.profiles:
        blocks += _profile(profile, top, said)
        said += profile.warnings if profile.live else []  # the ranks of a job have the same ones
    return "\n".join(blocks).strip() + "\n"


def _profile(profile: Profile, top: int, said: Sequence[str]) -> Iterator[str]:
    def caveats(*topics: str) -> list[str]:
        own = (text for text in profile.warnings if profile.warning_topics.get(text, "") in topics)
        return [text for text in own if not any(other.endswith(text) for other in said)]

    yield from heading(f"{profile.title} ({profile.format}{', ' + profile.live.state if profile.live else ''})")
    can_tell = bool(profile.operators or profile.kernels) and not profile.incomplete
    yield from bullets("Findings", profile.findings or ["Nothing stands out."] * can_tell)
    stacks = next(filter(None, (one.evidence.get("stacks") for one in profile.diagnoses)), None)
    if stacks:
        yield from ("", "Stacks", *(f"  {printable(line)}".rstrip() for line in str(stacks).split("\n")))
    yield from bullets("Summary", list(_summary(profile)))
    yield from notes(caveats(OPERATORS))
    yield from _hot_lines(profile, top)
    for device in dict.fromkeys(row.device for row in profile.operators):
        rows = [_operator(row) for row in profile.operators if row.device == device and row.kind != BOOKKEEPING]
        header = ("operator", "share", "calls", "total", "mean", "p50", "p90", "p99", "max")
        yield from table(f"Operators on {device}" if device else "Operators", header, rows, top)
    yield from notes(caveats(PERCENTILES))
    memory = {item.device: item for item in profile.memory}
    busy = {item.device: item.busy_ratio for item in profile.devices}
    devices = [
        (
            device,
            size(memory[device].peak_bytes) if device in memory else "",
            known(memory[device].mean_bytes, size) if device in memory else "",
            known(busy.get(device), percent),
        )
        for device in sorted({*memory, *busy})
    ]
    yield from table(
        "Devices", ("device", "memory" if profile.allocations else "peak memory", "mean memory", "busy"), devices, 0
    )
    yield from notes(caveats(MEMORY))
    yield from _copies(profile)
    yield from notes(caveats(COPIES))
    yield from _details(profile, top)
    yield from _layers(profile, top)
    yield from notes(caveats(LAYERS))
    yield from bullets("Warnings", caveats(""))


def _summary(profile: Profile) -> Iterator[str]:
    if profile.operators:
        span = f" over {duration(profile.seconds)}" if profile.seconds else ""
        by_kind = {
            **profile.seconds_by_kind,
            **{kind: one for kind, one in profile.elapsed_by_kind.items() if kind == COPY},
        }
        kinds = ", ".join(f"{kind} {duration(seconds)}" for kind, seconds in by_kind.items())
        yield f"{sum(row.calls for row in profile.operators):,} calls{span}: {kinds}."
    if profile.kernels:
        seconds = sum(kernel.total_seconds for kernel in profile.kernels)
        yield f"{sum(kernel.calls for kernel in profile.kernels):,} GPU kernels: {duration(seconds)}."
    for phase in profile.phases:
        samples = f", {phase.samples:,} samples" if phase.samples is not None else ""
        mean = duration(phase.total_seconds / phase.steps)
        yield f"{phase.steps:,} {phase.phase} steps of {mean} on average{samples}."
    for step in (step for step in profile.typical_steps if any(one.phase == step.phase for one in profile.phases)):
        warm_up = f"{duration(step.warm_up_seconds)} of warm-up"
        yield f"A typical {step.phase} step takes {duration(step.seconds)}, after {warm_up}."
    if parts := parts_text(profile.phases):
        yield f"The loop's time: {parts}."
    for model in profile.models:
        times = f"p50 {duration(model.p50_seconds)}, p99 {duration(model.p99_seconds)}"
        yield f"{model.inferences:,} inferences of {model.model} in {duration(model.total_seconds)}: {times}."
    if profile.memory:
        words = "Memory in use: " if profile.allocations else "Peak memory: "
        yield (words + ", ".join(f"{item.device} {size(item.peak_bytes)}" for item in profile.memory) + ".")
    if profile.allocations:
        yield f"Allocated in all: {size(sum(item.bytes for item in profile.allocations))}."
    if run := profile.run:
        versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
        yield f"It ran on {run.host} ({', '.join(filter(None, (run.cpu, *run.gpus)))}) with {versions}: {run.command}"


def _hot_lines(profile: Profile, top: int) -> Iterator[str]:
    rows = [
        (
            ("" if line.is_exact else "just before ") + str(Place(line.file, line.line, line.function)),
            line.within or "",
            percent(line.share),
            *(
                known(None if line.within else line.parts.get(part), percent)
                for part in (PYTHON, DISPATCH, DATA, ENGINE)
            ),
        )
        for line in profile.hot_lines
    ]
    header = "line", "inside a", "share", "own code", "calling MXNet", "data", "and waits for the engine"
    yield from table("Hot lines, as sampled shares of the loop's time", header, rows, top, 2)


def _operator(row: Operator) -> Sequence[str]:
    times = (row.total_seconds / max(row.calls, 1), row.p50_seconds, row.p90_seconds, row.p99_seconds, row.max_seconds)
    return (
        row.name,
        known(row.share, percent),
        count(row.calls),
        duration(row.total_seconds),
        *(known(time, duration) for time in times),
    )


def _copies(profile: Profile) -> Iterator[str]:
    rows = [
        row
        for copy in profile.copies
        for row in (
            (copy.direction, known(copy.calls, count), known(copy.seconds, duration), known(copy.bytes, size)),
            *((f"  {reason}", "", "", size(part)) for reason, part in copy.reasons.items()),
        )
    ]
    compute = profile.elapsed(COMPUTE)
    if rows and compute:
        rows.append(("(compute)", "", duration(compute), ""))
    title = "Copies against compute" + (" (bytes and time cover different copies)" if profile.live else "")
    yield from table(title, ("direction", "calls", "time", "bytes"), rows, 0)


def _details(profile: Profile, top: int) -> Iterator[str]:
    ranges = [(r.domain, r.name, count(r.calls), known(r.total_seconds, duration)) for r in profile.ranges]
    yield from table("Ranges and markers", ("domain", "name", "calls", "time"), ranges, top, 2)
    counters = [(counter.domain, counter.name, count(counter.value)) for counter in profile.counters]
    yield from table("Counters", ("domain", "name", "last value"), counters, top, 2)
    api = [(r.name, count(r.calls), known(r.total_seconds, duration)) for r in profile.c_api]
    yield from table("C API (mostly waiting for the operators above)", ("function", "calls", "time"), api, top and 5)
    kernels = [
        (k.label or k.function, k.device or "", known(k.share, percent), count(k.calls), duration(k.total_seconds))
        for k in profile.kernels
    ]
    yield from table("GPU kernels", ("kernel", "device", "share", "calls", "time"), kernels, top, 2)
    kinds: Counter[tuple[str, str]] = Counter()
    layers: Counter[tuple[str, str]] = Counter()
    for item in profile.allocations:
        kinds[item.kind, item.device] += item.bytes
        layers[item.layer, item.device] += item.bytes
    for name, sums in (("kind", kinds), ("layer", layers)):
        rows = [(*key, size(total)) for key, total in sums.most_common()]
        yield from table(f"Memory by {name}", (name, "device", "size"), rows, top * (name == "layer"), 2)


def _layers(profile: Profile, top: int) -> Iterator[str]:
    if not profile.graph:
        return
    nodes = sorted(profile.graph.nodes, key=lambda n: -(n.forward_seconds or 0) - (n.backward_seconds or 0))
    rows = [
        (
            node.layer,
            node.operator,
            "" if node.exact else f"mean of {len(node.candidates)} candidates",
            known(node.forward_seconds, duration),
            known(node.backward_seconds, duration),
            size(sum(node.memory_bytes.values())) if node.memory_bytes else "",
        )
        for node in nodes
    ]
    title = f"Layers, per step{f' of {profile.graph.phase}' if profile.graph.phase else ''}"
    yield from table(title, ("layer", "operator", "doubt", "forward", "backward", "memory"), rows, top, 3)
    nodes = sorted((node for node in nodes if node.spare_seconds), key=lambda node: -(node.spare_seconds or 0))
    title = "Layers by the time that they could give back, at the best rates of this job"
    yield from table(title, ("layer", "operator", "GFLOP", "rate", "at most"), list(map(_spare, nodes)), top, 2)
    memory = [(item.kind, item.basis.split(":")[0], size(item.bytes)) for item in profile.graph.memory]
    yield from table("Memory of the layers", ("kind", "basis", "size"), memory, 0, 2)


def _spare(node: GraphNode) -> Sequence[str]:
    flops = (node.forward_flops or 0) + (node.backward_flops or 0)
    speed = rate(node.flops_per_second, "FLOP") if node.flops_per_second else rate(node.bytes_per_second or 0, "B")
    return node.layer, node.operator, f"{flops / 1e9:.3g}" if flops else "", speed, known(node.spare_seconds, duration)
