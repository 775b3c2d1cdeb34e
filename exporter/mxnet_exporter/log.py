"""Our messages: on standard error, unless the program gave the logger a handler first."""

import logging
import sys
from traceback import walk_tb
from typing import TextIO

from .errors import printable
from .job.faults import belongs_to_script

logger = logging.getLogger("mxnet_exporter")


class _Handler(logging.Handler):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        traceback = logging.Formatter().formatException(record.exc_info).split("\n") if record.exc_info else []
        lines = (f"mxnet-exporter: {record.getMessage()}", *traceback)
        try:
            self._stream.write("".join(f"{printable(line)}\n" for line in lines))
            self._stream.flush()
        except Exception as error:  # a full or closed standard error is no reason to stop
            callees = {frame.f_code.co_name for frame, _ in walk_tb(error.__traceback__)}
            if belongs_to_script(error) and not callees & {"write", "flush"}:  # those of the script's own stream
                raise


def show_messages() -> None:
    if logger.handlers:
        return
    logger.addHandler(_Handler(sys.stderr))
    logger.propagate = False
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)


def warn(text: str) -> None:
    """Of several lines, as with a traceback."""
    for line in text.splitlines():
        logger.warning("%s", line)
