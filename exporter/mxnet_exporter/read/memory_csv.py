"""The GPU memory profile of MXNet 2.0."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter

from ..errors import InputError
from ..model.records import Allocation

HEADER = re.compile(r"attribute[ _]name", re.IGNORECASE)
_COLUMNS = ("attribute name", "device", "actual size", "reuse?")
_KINDS = {"in_arg": "parameters and inputs", "arg_grad": "gradients", "aux_state": "auxiliary state"}


def read_memory_csv(text: str, source: str) -> list[Allocation]:
    lines = text.split("\n")
    first = next(index for index, line in enumerate(lines) if HEADER.search(line))
    body = "\n".join("" if line.lstrip().startswith("```") else line.strip(" ") for line in lines[first:])
    rows = csv.reader(io.StringIO(body), delimiter=max(",;\t|", key=lines[first].count), skipinitialspace=True)
    sizes: Counter[tuple[str, str, str]] = Counter()
    try:
        header = [cell.strip().lower().replace("_", " ") for cell in next(rows)]
        for column in _COLUMNS:
            if column not in header:
                raise ValueError(f"the column '{column}' is missing")
        places = [header.index(column) for column in _COLUMNS]
        for row in rows:
            cells = [cell.strip() for cell in row]
            if sum(map(bool, cells)) < 2 <= len(cells) or not any(cells) or HEADER.search(" ".join(cells)):
                continue
            if len(cells) <= max(places) or any(cells[len(header) :]):
                raise ValueError(f"expected {len(header)} fields but found {len(cells)}")
            name, device, size, reuse = (cells[place] for place in places)
            if reuse.lower() not in ("true", "yes") and (reuse.lower() in ("false", "no") or not _number(reuse)):
                sizes[(f"gpu/{_number(device)}", *_layer_and_kind(name))] += _number(size)
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"{source}, line {first + rows.line_num}: {error}. Use the CSV as MXNet 2.0 wrote it."
        ) from None
    return [Allocation(*key, size) for key, size in sizes.most_common()]


def _number(cell: str) -> int:
    if re.fullmatch(r"\d{1,3}([,. '\u00a0\u202f])\d{3}(\1\d{3})*", cell):  # sizes are whole bytes
        return int(re.sub(r"\D", "", cell))
    whole = re.fullmatch(r"(\d{1,20})([.,]0+)?", cell)
    if not whole:
        raise ValueError(f"'{cell[:40]}' is not a whole number")
    return int(whole[1])


def _layer_and_kind(name: str) -> tuple[str, str]:
    if name in ("nvml_amend", "nvml:amend"):
        return "(outside MXNet)", "CUDA context and libraries"
    parts = [part for part in name.split(":") if part and part != "<unk>"] or ["(unnamed)"]
    kind = next((_KINDS[part] for part in parts if part in _KINDS), "activations and other")
    if any("optimizer" in part or "updater" in part for part in parts[:-1]):
        kind = "optimizer state"
    parts = [part for part in parts if part not in _KINDS] or ["(unnamed)"]
    leaf = re.sub(r"(^|_)(weight|bias|gamma|beta|(running|moving)_(mean|var)|fwd|backward)$", "", parts[-1])
    return ":".join(filter(None, [*parts[:-1], leaf])) or parts[-1], kind
