"""Stacks that came as text, from a worker or from a process that could send no window."""

from __future__ import annotations

import re

from .vitals import Place

_FRAME = re.compile(r'^  File "(.*)", line (\d{1,9}) in (.*)$', re.MULTILINE)
_LIBRARY = re.compile(r"-packages/|/lib(64)?/python\d|^<|/python/mxnet/|/mxnet_exporter/(?!cli/demo_models)")
_OUR_THREAD = re.compile(r"/mxnet_exporter/(threads|job/sampler)\.py")
_OURS = re.compile(r'^  File ".*/(mxnet_exporter/(?!cli/demo_models)|bin/mxnet-exporter").*\n?', re.MULTILINE)


def without_ours(text: str) -> str:
    """Our threads go, and our frames in the script's."""
    threads = (one for one in text.split("\n\n") if not _OUR_THREAD.search(one))
    return "\n".join(_OURS.sub("", f"{one.strip()}\n") for one in threads if one.strip())


def frames_in_text(text: str) -> list[Place]:
    return [Place(file, int(line), function) for file, line, function in _FRAME.findall(text)]


def is_users_file(path: str) -> bool:
    return not _LIBRARY.search(path)


def place_in_text(text: str) -> Place | None:
    """The user's innermost line, in the thread that crashed or else the oldest one, which comes last."""
    threads = text.split("\n\n")[::-1]
    ordered = sorted(threads, key=lambda thread: not thread.startswith("Current"))
    return next((place for thread in ordered for place in frames_in_text(thread) if is_users_file(place.file)), None)
