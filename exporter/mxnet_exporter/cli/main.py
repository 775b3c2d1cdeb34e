"""mxnet-exporter: see inside an Apache MXNet job or server."""

import argparse
import importlib
import os
import sys
from typing import NoReturn, Optional, Sequence

from .. import __version__
from ..errors import InputError, nearest, printable
from ..log import logger, show_messages

_COMMANDS = {
    "watch": "run any command, and serve every Python process under it that uses MXNet",
    "demo": "train a small real network, export it, and plant a slowdown",
    "run": "run an unchanged script under the exporter",
    "sidecar": "serve what jobs write to a spool directory",
    "report": "make saved profiles, or a running job's, readable",
    "assets": "write out the alert rules, runbooks and Grafana dashboards",
    "doctor": "say what works on this machine, and how to fix the rest",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mxnet-exporter: {printable(message)}\nSee '{self.prog} --help'.\n")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="mxnet-exporter", description=__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    chosen: argparse.ArgumentParser = parser
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in argv[:1]:  # the others stay unimported
            module = importlib.import_module(f"{__package__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
            chosen = command
    if argv and not argv[0].startswith("-") and chosen is parser:
        parser.error(f"there is no command '{argv[0]}'. {nearest(argv[0], _COMMANDS)}")
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        flag = unknown[0].split("=")[0]
        chosen.error(f"there is no option '{flag}'. {nearest(flag, chosen._option_string_actions)}")
    if not arguments.command:
        parser.print_help()
        parser.exit(2)
    return arguments


def main(argv: Optional[Sequence[str]] = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    show_messages()
    try:
        outcome = arguments.run(arguments)
        if sys.stdout and not callable(outcome):
            sys.stdout.flush()
    except InputError as error:
        logger.error("%s", error)
        return 2
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try to write the rest as it exits
        if isinstance(error, BrokenPipeError):  # as after `| head`
            return 141
        logger.error("%s: %s. Check the disk, or choose another place.", error.filename or "output", error.strerror)
        return 2
    # `run` hands back the script, whose exceptions are its own.
    return int(outcome() if callable(outcome) else outcome)
