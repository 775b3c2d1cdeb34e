"""Our messages: on standard error, unless the program gave the logger a handler first."""

from __future__ import annotations

import logging

logger = logging.getLogger("mxnet_exporter")


def show_messages() -> None:
    if logger.handlers:
        return
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("mxnet-exporter: %(message)s"))
    logger.addHandler(handler)
    logger.propagate = False
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
