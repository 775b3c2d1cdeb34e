"""Stacks as plain data. They hold a file, a line and a function, and never a value."""

import dis
import gc
import inspect
import os
import sys
from collections import deque
from functools import lru_cache, partial
from itertools import accumulate, chain, compress, repeat, takewhile
from operator import attrgetter, methodcaller
from types import CodeType, FrameType
from typing import Any, Dict, List, NamedTuple, Optional, Set, Tuple

SCRIPT, PACKAGE, MXNET, OURS, STANDARD = range(5)  # where a frame's code comes from
OUR_PACKAGES = ("mxnet_exporter", "_mxnet_exporter")  # the second is that of a `watch`
DEEPEST = 100

_CALL, _FACTS = methodcaller("__call__"), attrgetter("f_code", "f_lasti", "f_lineno", "f_globals")
_OUTWARD = ("f_back",) * DEEPEST
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_OUR_COMMANDS = ("/bin/mxnet-exporter", "/mxnet_exporter/__main__.py")
_OUR_SCRIPTS = ("mxnet_exporter.cli.demo_models",)
_LOADERS = (("mxnet.io", "DataIter"), ("mxnet.gluon.data", "DataLoader"))
_FETCHING = ("__iter__", "__next__", "next", "iter_next")


class Frame(NamedTuple):
    code: CodeType
    offset: int
    line: int
    module: str


Stack = Tuple[Frame, ...]  # innermost first


class ForLoop(NamedTuple):
    line: int
    start: int  # this and the next two are offsets. Before the body, it takes its next item.
    body: int
    end: int


@lru_cache(maxsize=2048)
def origin_of(module: str, file: str) -> int:
    package = module.partition(".")[0]
    if module in _OUR_SCRIPTS:
        return SCRIPT
    if package == "mxnet":
        return MXNET
    if package in OUR_PACKAGES or file.endswith(_OUR_COMMANDS):
        return OURS
    if "-packages/" in file:
        return PACKAGE
    return STANDARD if file.startswith((_STANDARD_LIBRARY, "<frozen ", "<__array_function__")) else SCRIPT


def with_subclasses(kind: type) -> Set[type]:
    return {kind}.union(*map(with_subclasses, type.__subclasses__(kind)))


@lru_cache(maxsize=4096)
def facts_of(frame: Frame) -> Tuple[Any, ...]:
    """As events.py lists them. The reader cannot see the code itself."""
    code, offset, line, module = frame
    origin, names = origin_of(module, code.co_filename), code.co_names
    loops, asking = _outline(code) if origin != OURS else ([], set())
    around = [loop for loop in loops if loop.start <= offset < loop.end]
    loop_end = next((loop.end for loop in around if offset < loop.body), None)
    place = code.co_filename, line, code.co_name, module, origin, code.co_firstlineno, offset, loop_end
    is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
    is_loader = code.co_name in _FETCHING and code in _loaders_methods()
    return (*place, is_generator, "next" in names, line in asking, is_loader, around[-1] if around else None)


@lru_cache(maxsize=256)
def _outline(code: CodeType) -> Tuple[List[ForLoop], Set[int]]:
    """Its `for` loops, an outer one before those in it; and its lines with `input`."""
    loops: List[ForLoop] = []
    asking, first, line, lines = set(), 0, 0, dict(dis.findlinestarts(code))
    for one in dis.get_instructions(code):
        line = lines.get(one.offset) or line
        if one.opname == "FOR_ITER":  # a frame may stand at a long jump's prefix, or in Python 3.12 just behind
            loops.append(ForLoop(line, first, one.offset + 3, one.argval))
        if one.opname in ("LOAD_NAME", "LOAD_GLOBAL") and one.argval == "input":
            asking.add(line)
        if one.opname != "EXTENDED_ARG":
            first = one.offset + 2
    return loops, asking


def _loaders_methods() -> List[CodeType]:
    """Also those of the script's own classes, into which we put no hook."""
    bases = filter(None, (getattr(sys.modules.get(module), name, None) for module, name in _LOADERS))
    methods = (vars(kind).get(name) for base in bases for kind in with_subclasses(base) for name in _FETCHING)
    return [method.__code__ for method in methods if inspect.isfunction(method)]


def frame_of(frame: FrameType, line: Optional[int] = None) -> Frame:
    return Frame(frame.f_code, frame.f_lasti, line or frame.f_lineno or 0, str(frame.f_globals.get("__name__")))


def stack_of(frame: Optional[FrameType]) -> Stack:
    """Only for a frame of the calling thread."""
    frames: List[Frame] = []
    while frame and len(frames) < DEEPEST:
        frames.append(frame_of(frame))
        frame = frame.f_back
    return tuple(frames)


def caller_of(frame: FrameType) -> FrameType:
    """The innermost frame that is neither MXNet's nor ours."""
    while frame.f_back and origin_of(str(frame.f_globals.get("__name__")), frame.f_code.co_filename) in (MXNET, OURS):
        frame = frame.f_back
    return frame


def stacks_of(thread: Optional[int] = None) -> Dict[int, Stack]:
    """That of one other thread, or those of all.

    Python 3.11 makes a frame's object on demand. If that starts a collection, the frame may be gone by the end of it,
    and its thread's memory is overwritten. So the collector is off, and the whole walk is a chain of C functions: no
    other thread can run in the middle of it, or see the collector off.
    """
    was_on: List[bool] = []
    tops: List[Dict[int, FrameType]] = []
    threads: List[int] = [] if thread is None else [thread]
    walked: List[Tuple[Any, ...]] = []
    each: Any = map  # these lazy chains are beyond a type checker
    frames = each(dict.get, chain.from_iterable(each(repeat, tops)), threads)
    walks = each(accumulate, each(chain, zip(frames), repeat(_OUTWARD)), repeat(getattr))
    steps: Tuple[Any, ...] = (
        partial(was_on.extend, each(_CALL, [gc.isenabled])),
        gc.disable,
        partial(tops.extend, each(_CALL, [sys._current_frames])),
        partial(threads.extend, chain.from_iterable(tops if thread is None else ())),
        partial(walked.extend, each(tuple, each(map, repeat(_FACTS), each(takewhile, repeat(bool), walks)))),
        partial(deque, each(dict.clear, tops), 0),  # it has our own frame: that cycle would keep every frame's values
    )
    try:
        deque(each(_CALL, chain(steps, compress([gc.enable], was_on))), maxlen=0)
    except Exception:
        if any(was_on):
            gc.enable()
        raise
    return {
        one: tuple(Frame(code, at, line or 0, str(names.get("__name__"))) for code, at, line, names in walk)
        for one, walk in zip(threads, walked)
    }
