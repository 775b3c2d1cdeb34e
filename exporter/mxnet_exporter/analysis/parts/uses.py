"""What a stack says that the loop was doing."""

from __future__ import annotations

import re
from typing import Sequence

from ...job.frames import MXNET, OURS, SCRIPT
from ...model import vitals
from ...model.stack_text import is_users_file
from ...model.vitals import DATA, DISPATCH, ENGINE, IDLE, NETWORK, PYTHON, SAVE, Place, Use
from .sites import Sites
from .stacks import Frame, Stack, place_in

_READS = ("asnumpy", "asscalar", "wait_to_read", "waitall", "item")
_SAVES = re.compile(r"_?(save(_\w+)?|savez\w*|export)$")
_FETCHES = re.compile(r"_?(get|next|load|read|fetch|sample|make|generate)_?(\w+_)?(mini_?)?batch(es)?$", re.IGNORECASE)
_PEERS = ("mxnet.kvstore", "horovod.", "byteps.", "mpi4py")
_FRAMEWORK = ("mxnet.gluon", "mxnet.module", "mxnet.autograd", "mxnet.executor", "mxnet.optimizer", "mxnet.symbol")
_QUEUES = ("queue", "multiprocessing.queues")


def use_of(stack: Stack, is_blocked: bool, sites: Sites) -> Use:
    place = place_in(stack, sites.package)
    depth = next((at for at, one in enumerate(stack) if one.offset in sites.offsets.get(one.code, ())), len(stack))
    if _fetches(stack[: depth + 1], sites):
        return Use(DATA, place, _loader_in(stack))
    libraries = (one for one in stack[:depth] if one.origin != SCRIPT and one.package != sites.package)
    if any(_SAVES.match(one.function) for one in libraries):
        return Use(SAVE, place)
    inner = next((stack[:at] for at, one in enumerate(stack) if _is_users(one, sites)), stack)
    if is_blocked and any(one.module.startswith(_PEERS) for one in inner):
        return Use(NETWORK, place)
    mxnet = [one for one in inner if one.origin in (MXNET, OURS)]
    if any(one.function in _READS for one in mxnet):
        return Use(ENGINE, place, vitals.IN_A_READ, _loop_in(stack, sites))
    if mxnet and is_blocked and stack[0] in mxnet:  # not a download, for one
        return Use(ENGINE, place)
    if not is_blocked and _could_be_hybridized(stack):
        return Use(DISPATCH if mxnet else PYTHON, place, vitals.IN_A_HYBRID_BLOCK)
    if mxnet and not is_blocked:
        is_an_operator = not any(one.module.startswith(_FRAMEWORK) or one.function == "backward" for one in mxnet)
        loop = _loop_in(stack, sites) if is_an_operator else None
        return Use(DISPATCH, place, "" if is_an_operator else vitals.IN_A_NETWORK, loop)
    if is_blocked and sites.has_helpers and stack[0].module == "threading":
        return Use(DISPATCH, place, vitals.IN_A_NETWORK)
    return Use(IDLE, place) if is_blocked else Use(PYTHON, place, "", _loop_in(stack, sites))


def _loop_in(stack: Stack, sites: Sites) -> Place | None:
    """The innermost one of the user's, unless it calls a network or an update."""
    for at, frame in enumerate(stack):
        if frame.loop and _is_users(frame, sites):
            line, start, _, end = frame.loop
            place = place_in(stack[at:], sites.package)
            is_the_steps = any(start <= offset < end for offset in sites.offsets.get(frame.code, ()))
            return None if is_the_steps or not place else Place(place.file, line, place.function)
    return None


def _could_be_hybridized(stack: Stack) -> bool:
    """One of Gluon's layers alone is a single operator already. A symbol is made through the same method."""
    modules = [one.module for one in stack if one.function == "hybrid_forward"]
    has_several = len(modules) > 1 or any(not module.startswith("mxnet.gluon.nn") for module in modules)
    return has_several and all(one.function != "_get_graph" for one in stack)


def _is_users(frame: Frame, sites: Sites) -> bool:
    return frame.origin == SCRIPT or frame.package == sites.package


def _fetches(stack: Stack, sites: Sites) -> bool:
    """Whether the loop is getting its next batch, from a loader that we time or from any other."""
    for callee, frame in zip((None, *stack), stack):
        if _is_in_a_loader(frame):
            return True
        end = frame.loop_end if frame.code in sites.offsets else None
        if end and any(frame.offset < offset < end for offset in sites.offsets[frame.code]):
            return True  # the `for` whose body calls the network
        if callee is None or callee.code in sites.offsets or not _is_users(frame, sites):
            continue
        name = callee.function
        is_iterator = (callee.is_generator and name != "<genexpr>") or name == "__next__"
        if is_iterator and frame.calls_next and frame.loop_end is None:
            return True
        if _FETCHES.match(name) or (name == "get" and callee.module in _QUEUES and not sites.has_helpers):
            return True
    return False


def _is_in_a_loader(frame: Frame) -> bool:
    return frame.is_loader or (frame.origin == OURS and frame.module.endswith(".hooks.data"))


def _loader_in(stack: Stack) -> str:
    modules = {one.module for one in stack}
    if slow_way := slow_loading_in(stack):
        return slow_way
    if "mxnet.gluon.data.dataloader" in modules:
        has_workers = any(module.startswith("multiprocessing.") for module in modules)
        return vitals.LOADER_WORKERS if has_workers else vitals.LOADER
    # MXNet's own iterators wait for a thread, in Python or in C++.
    innermost = next((one for one in stack if one.module not in ("threading", "mxnet.base")), None)
    if innermost and innermost.module == "mxnet.io.io" and innermost.function in ("next", "iter_next"):
        return vitals.PREFETCHED
    return vitals.ITERATOR if any(map(_is_in_a_loader, stack)) else ""


def slow_loading_in(frames: Sequence[Frame | Place]) -> str:
    """Also for a worker's stack, which has only files and functions."""
    if any(one.file.endswith("mxnet/image/image.py") and one.function == "next" for one in frames):
        return vitals.IMAGE_ITER
    in_a_data_set = (
        at for at, one in enumerate(frames) if "mxnet/gluon/data/" in one.file and one.function == "__getitem__"
    )
    inner = frames[: max(in_a_data_set, default=0)]
    transform = next(
        (at for at, one in enumerate(inner) if is_users_file(one.file) or one.file.endswith("/transforms.py")), 0
    )
    return (
        vitals.PER_SAMPLE
        if any("mxnet/_ctypes/" in one.file or "mxnet/ndarray/" in one.file for one in inner[:transform])
        else ""
    )
