"""Which of NVML's GPUs are MXNet's gpu/0, gpu/1 and so on. Only what is certain is claimed."""

from __future__ import annotations

from typing import Mapping, Sequence


def visible_gpus(uuids: Sequence[str], environ: Mapping[str, str]) -> dict[int, str | None]:
    """By NVML's index: each GPU that the job may be using, and its name in MXNet if that is certain."""
    unknown: dict[int, str | None] = dict.fromkeys(range(len(uuids)))
    # CUDA counts fastest first, NVML by PCI address.
    same_order = len(uuids) == 1 or environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    listed = environ.get("CUDA_VISIBLE_DEVICES")
    entries = [str(index) for index in unknown] if listed is None else [part.strip() for part in listed.split(",")]
    mapping: dict[int, str | None] = {}
    for entry in entries:
        if entry.startswith("MIG-") or (entry.isdecimal() and not same_order):
            return {**unknown, **mapping}
        matches = [
            index
            for index, uuid in enumerate(uuids)
            if entry == str(index) or (entry.startswith("GPU-") and uuid.startswith(entry))
        ]
        if len(matches) != 1 or matches[0] in mapping:  # CUDA stops at the first entry that it cannot use
            break
        mapping[matches[0]] = f"gpu/{len(mapping)}"
    return mapping
