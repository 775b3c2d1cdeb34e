"""Runs any command, and serves every Python process under it that uses MXNet."""

import argparse
import sys

from ..errors import InputError
from ..log import logger
from ..settings import ENV_PREFIX
from ..watch.command import become, end_as
from ..watch.environment import our_own_environment
from .options import add_settings, settings_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "mxnet-exporter watch [options] -- COMMAND [arguments]"
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help="the command and its own arguments")
    add_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not words or not words[0]:
        raise InputError("name the command to run, as in: mxnet-exporter watch -- python train.py")
    settings = settings_from(arguments)
    if not settings.enabled:
        become(words, {**our_own_environment(), ENV_PREFIX + "ENABLED": "0"})
    if settings.spool:
        from ..watch.for_sidecar import watch_for_a_sidecar

        return end_as(watch_for_a_sidecar(words, settings, settings.spool))
    if sys.version_info < (3, 8):  # an injected bundle runs on the image's own Python
        logger.warning("the command runs unwatched: before Python 3.8, watch needs --spool DIR and a sidecar.")
        become(words, our_own_environment())
    from ..watch.serving import watch_and_serve

    return end_as(watch_and_serve(words, settings))
