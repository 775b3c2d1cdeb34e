"""Starts the recording of a process under `mxnet-exporter watch`."""

import os
import sys
from typing import Any, Dict, Optional

from . import launcher, process, recording
from .destination import Spool
from .faults import ours
from .files import boot_id, read_json
from .threads import patcher, refusal

WATCH_VARIABLE = "MXNET_WATCH_FILE"  # names a file in the spool, in which `watch` has put the job's options

_ELSEWHERE = (
    "this process is not followed: the watch that it inherited has ended, or runs on another host. "
    "Put 'mxnet-exporter watch --' directly before its python."
)


def watch_of_this_process() -> Dict[str, Any]:
    """Empty where a launcher has only copied our variable to another host."""
    watch = read_json(os.environ.get(WATCH_VARIABLE, ""))
    return watch if watch.get("boot_id") == boot_id() else {}


def follow(arguments: Optional[Dict[str, Any]] = None) -> None:
    """`arguments` are those of the script's own `start()`."""
    if recording.current or not launcher.trains(os.environ):
        return
    try:
        watch, library = watch_of_this_process(), patcher()
        if not watch or library:
            return recording.write_to_stderr(refusal(library) if library else _ELSEWHERE)
        options = watch["options"]
        if arguments or any(name.startswith("MXNET_EXPORTER_") for name in os.environ):
            from ..settings import FIELDS, load

            settings = load(arguments or {}, usual={name: options[name] for name in FIELDS if name in options})
            options = {**options, **settings.for_a_job()}
        if options["enabled"]:
            spool = Spool(os.path.dirname(os.environ[WATCH_VARIABLE]), watch["is_private"])
            # Such a child may only prepare data for its parent.
            is_helper = process.is_multiprocessing_child() and process.has_loaded_mxnet(os.getppid())
            recording.Recording(options, spool).start(arguments is not None and "mxnet" in sys.modules, is_helper)
    except Exception as error:
        if recording.current:
            recording.current.close()
        recording.write_to_stderr(f"this process is not followed, and goes on: {ours(error)}")
