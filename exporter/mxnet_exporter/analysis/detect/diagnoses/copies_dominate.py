"""More time goes to copying than to computing."""

from __future__ import annotations

from collections import Counter
from typing import Iterator

from ....model.copies import CHECKPOINT, GRADIENTS, GRAPH, INPUT, PARAMETERS, RESULTS, WITHIN_GPU
from ....model.kinds import COMPUTE, COPY
from ....model.report import WARNING, Diagnosis, Profile
from ....units import duration
from ..costs import AT_STAKE

_BY_REASON = {
    INPUT: ("input batches", "Copy each batch once, in its smallest type."),
    RESULTS: ("results read back", "Call asnumpy() less often, and reduce results on the device before reading them."),
    GRADIENTS: ("gradient exchange", "Give each device a larger batch, or accumulate gradients over several batches."),
    CHECKPOINT: ("saving and loading", "Save less often."),
    PARAMETERS: ("setting and reading parameters", "Keep the parameters on their device between steps."),
    GRAPH: ("the network's own, between its devices", "Split the network where its activations are small."),
}
_THROUGH_THE_HOST = "A kvstore with 'device' in its name adds up the gradients of several GPUs without the CPU."


def find(profile: Profile) -> Iterator[Diagnosis]:
    copy, compute = profile.elapsed(COPY), profile.elapsed(COMPUTE)
    if copy > compute and not profile.incomplete and not _is_small_beside_the_loop(profile, copy):
        direction = max(profile.copies, key=lambda item: item.seconds or 0).direction
        reason = _main_reason(profile, direction)
        if reason == CHECKPOINT and any(one.code == "save_time" for one in profile.diagnoses):
            return
        words, advice = _BY_REASON.get(reason or "", ("", ""))
        if reason == GRADIENTS and direction in ("cpu_to_gpu", "gpu_to_cpu"):
            advice += f" {_THROUGH_THE_HOST}"
        yield Diagnosis(
            "copies_dominate",
            WARNING,
            f"Copies dominate: {duration(copy)} copying against {duration(compute)} computing, most of it "
            f"{direction.upper().replace('_TO_', ' to ')}.{words and f' Most of those bytes are {words}.'}",
            advice,
            evidence={"copy_seconds": copy, "compute_seconds": compute, "direction": direction, "reason": reason},
        )


def _is_small_beside_the_loop(profile: Profile, copy: float) -> bool:
    """Another part is known to hold the loop up, for longer than the copies take."""
    seconds = profile.live and (profile.live.recorded_seconds or profile.seconds)
    return any(seconds and one.evidence.get(AT_STAKE, 0) > 2 * copy / seconds for one in profile.diagnoses)


def _main_reason(profile: Profile, direction: str) -> str | None:
    """The one with over half of the bytes, if all were counted. The profiler has no name for a copy within a GPU."""
    sizes: Counter[str] = Counter()
    for copy in profile.copies:
        if copy.direction == direction or (copy.direction, direction) == (WITHIN_GPU, "gpu_to_gpu"):
            sizes.update(copy.reasons)
    if profile.live and profile.live.uncounted_copies:
        return None
    return next((reason for reason, size in sizes.items() if 2 * size > sum(sizes.values())), None)
