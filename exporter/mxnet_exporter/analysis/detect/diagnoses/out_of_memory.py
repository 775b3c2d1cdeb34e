"""A GPU's memory has run out."""

from __future__ import annotations

from typing import Iterator

from msgspec import structs

from ....model.report import CRITICAL, OUT_OF_MEMORY, Diagnosis, Exhaustion, Profile
from ....units import size

_GRAVE_SHARE = 0.25  # of the GPU's memory


def find(profile: Profile) -> Iterator[Diagnosis]:
    if profile.live and profile.live.out_of_memory:
        yield diagnose(profile.live.out_of_memory)


def diagnose(found: Exhaustion) -> Diagnosis:
    text = " ".join(filter(None, (_failure(found), _holders(found), _layers(found))))
    return Diagnosis(OUT_OF_MEMORY, CRITICAL, text, _advice(found), where=found.device, evidence=structs.asdict(found))


def _failure(found: Exhaustion) -> str:
    asked = f", asking for {size(found.requested_bytes)}" if found.requested_bytes else ""
    if found.is_device_certain and found.device:
        return f"Out of memory on {found.device}{asked}."
    hint = f", but the error came from an array on {found.device}" if found.device else ""
    return f"Out of GPU memory{asked}. MXNet does not say on which GPU{hint}."


def _holders(found: Exhaustion) -> str:
    sentences = []
    if found.arrays_bytes is not None:
        sentences.append(f"MXNet's arrays had held up to {size(found.arrays_bytes)}.")
    if found.used_bytes is not None and found.total_bytes is not None:
        holders = (
            ("MXNet's pool and CUDA's context", found.pool_bytes),
            ("other processes", found.other_processes_bytes),
        )
        shares = "".join(f", {held / 1e6:,.0f} MB by {holder}" for holder, held in holders if held is not None)
        used = f"{size(found.used_bytes)} of {size(found.total_bytes)}"
        sentences.append(f"Just after the error, {used} were in use{shares}.")
    return " ".join(sentences)


def _layers(found: Exhaustion) -> str:
    listed = ", ".join(f"{layer} ({size(held)})" for layer, held in found.largest_layers.items())
    shape = f", on input {found.layers_shape}" if found.layers_shape else ""
    return listed and f"The largest layers when last measured{shape}: {listed}."


def _advice(found: Exhaustion) -> str:
    if found.total_bytes and (found.other_processes_bytes or 0) > _GRAVE_SHARE * found.total_bytes:
        return "Other processes hold much of this GPU: find them with nvidia-smi, or use another one."
    return (
        "Use a smaller batch, clip the longest inputs, or train in float16. "
        "If the arrays grew step by step, look for a list that keeps losses or outputs."
    )
