"""What was run, and on what: all that can make two runs differ, with no credential."""

import os
import re
import sys
from contextlib import suppress
from typing import Any, Tuple

from .masking import label, masked

_SPEED_VARIABLES = ("MXNET_", "OMP_", "GOMP_", "KMP_", "MKL", "DNNL_", "OPENBLAS_", "MALLOC_", "CUDA_VISIBLE_DEVICES")
_OUR_VARIABLES = ("MXNET_EXPORTER_", "MXNET_WATCH")
_MOST_VARIABLES, _LONGEST_COMMAND, _LONGEST_WORD = 30, 1000, 4000
_SECRET_OPTION = re.compile(r"(?i)( -[\w-]{0,60}(?:key|auth|token|pass(?:word|wd)?|secret)[ =])\S+")
_HIDDEN = str.maketrans(" \t\n'\"&", "\ue000\ue000\ue000\ue001\ue002\ue003")  # so a secret with these is one word
_SHOWN = str.maketrans("\ue000\ue001\ue002\ue003", " '\"&")


def surroundings() -> Tuple[Any, ...]:
    """As events.py lists them."""
    versions = [(name, label(getattr(sys.modules.get(name), "__version__", ""))) for name in ("mxnet", "numpy")]
    variables = dict(os.environ)
    names = [name for name in sorted(variables) if name.startswith(_SPEED_VARIABLES)]
    settings = [label(f"{name}={variables[name]}", 150) for name in names if not name.startswith(_OUR_VARIABLES)]
    python = "python", sys.version.split()[0]
    return _command(), os.uname().nodename, _cpu(), (*versions, python), tuple(settings[:_MOST_VARIABLES])


def _command() -> str:
    words = [os.path.basename(sys.executable or "python"), *map(str, getattr(sys, "argv", ())[:_LONGEST_COMMAND])]
    command = " ".join(masked(word[:_LONGEST_WORD]).translate(_HIDDEN) for word in words)
    return masked(_SECRET_OPTION.sub(r"\1***", command[: 5 * _LONGEST_WORD])).translate(_SHOWN)[:_LONGEST_COMMAND]


def _cpu() -> str:
    with suppress(OSError), open("/proc/cpuinfo", "rb") as file:
        model = file.read(2000).partition(b"model name")[2].partition(b"\n")[0]
        return model.decode(errors="replace").strip(":\t ")
    return ""
