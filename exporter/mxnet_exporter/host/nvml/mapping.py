"""Which of NVML's GPUs are MXNet's gpu/0, gpu/1 and so on. Only what is certain is claimed."""

from typing import Dict, Iterable, Mapping, NamedTuple, Optional, Sequence, Set


class CudaDevice(NamedTuple):
    uuid: str
    has_context: bool


class Use(NamedTuple):
    device: Optional[str]  # its name in MXNet
    in_use: Optional[bool]


class Uses:
    """A GPU that the job has used stays the job's, since CUDA falls silent when one is lost."""

    def __init__(self) -> None:
        self._names: Dict[int, Optional[str]] = {}
        self._named_by_cuda = False
        self._used: Set[int] = set()

    def update(
        self,
        uuids: Sequence[str],
        cuda: Optional[Sequence[CudaDevice]],
        listing_it: Iterable[int],
        environ: Mapping[str, str],
    ) -> Dict[int, Use]:
        """By NVML's index: the GPUs that the job uses, or while that is none or unknown, all that it may use."""
        if cuda and all(device.uuid in uuids for device in cuda):
            self._names = {uuids.index(device.uuid): f"gpu/{number}" for number, device in enumerate(cuda)}
            self._used.update(uuids.index(device.uuid) for device in cuda if device.has_context)
            self._named_by_cuda = True
        if self._named_by_cuda and self._used:
            return {index: Use(self._names.get(index), True) for index in sorted(self._used)}
        self._used.update(listing_it)
        names = self._names if self._named_by_cuda else visible_gpus(uuids, environ)
        otherwise = False if self._named_by_cuda or cuda == [] else None
        return {index: Use(name, index in self._used or otherwise) for index, name in names.items()}


def visible_gpus(uuids: Sequence[str], environ: Mapping[str, str]) -> Dict[int, Optional[str]]:
    """From the variables alone, by NVML's index: each GPU that the job may use, and its name if that is certain."""
    unknown: Dict[int, Optional[str]] = dict.fromkeys(range(len(uuids)))
    # CUDA counts fastest first, NVML by PCI address.
    same_order = len(uuids) == 1 or environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    listed = environ.get("CUDA_VISIBLE_DEVICES")
    entries = [str(index) for index in unknown] if listed is None else [part.strip() for part in listed.split(",")]
    mapping: Dict[int, Optional[str]] = {}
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
