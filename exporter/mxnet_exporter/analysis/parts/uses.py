"""What a stack says that the loop was doing."""

from __future__ import annotations

import re

from ...job.frames import MXNET, OURS, SCRIPT
from ...model import vitals
from ...model.vitals import DATA, DISPATCH, ENGINE, IDLE, NETWORK, PYTHON, SAVE, Use
from .sites import Sites
from .stacks import Frame, Stack, place_in

_READS = ("asnumpy", "asscalar", "wait_to_read", "waitall", "item")
_SAVES = re.compile(r"_?(save(_\w+)?|savez\w*|export)$")
_FETCHES = re.compile(r"_?(get|next|load|read|fetch|sample|make|generate)_?(\w+_)?(mini_?)?batch(es)?$", re.IGNORECASE)
_PEERS = ("mxnet.kvstore", "horovod.", "byteps.", "mpi4py")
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
        return Use(ENGINE, place, vitals.IN_A_READ)
    if mxnet and (stack[0] in mxnet or not is_blocked):  # not a download, for one
        return Use(ENGINE if is_blocked else DISPATCH, place)
    if is_blocked and sites.has_helpers and stack[0].module == "threading":
        return Use(DISPATCH, place, vitals.IN_A_NETWORK)
    return Use(IDLE if is_blocked else PYTHON, place)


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
    if any(one.module == "mxnet.gluon.data.dataloader" for one in stack):
        has_workers = any(one.module.startswith("multiprocessing.") for one in stack)
        return vitals.LOADER_WORKERS if has_workers else vitals.LOADER
    return vitals.ITERATOR if any(map(_is_in_a_loader, stack)) else ""
