"""Settings as command-line flags."""

import argparse
import os
from typing import Iterable, Mapping

from ..settings import FIELDS, Settings, flag_of, load


def add_settings(parser: argparse.ArgumentParser, names: Iterable[str] = FIELDS) -> None:
    for name in names:
        field, flag = FIELDS[name], flag_of(name)
        text = field.help.replace("%", "%%")  # argparse formats it
        if isinstance(field.default, bool):  # no value, which would swallow the script's name
            parser.add_argument(flag, dest=name, action="store_const", const=True, help=text)
            parser.add_argument(
                f"--no-{flag[2:]}", dest=name, action="store_const", const=False, help=argparse.SUPPRESS
            )
        else:
            shown = f"{field.default:.10g}" if isinstance(field.default, float) else field.default
            default = "" if field.default is None else f" Default: {shown}."
            parser.add_argument(flag, dest=name, help=text + default)


def settings_from(arguments: argparse.Namespace, environ: Mapping[str, str] = os.environ) -> Settings:
    return load({name: value for name, value in vars(arguments).items() if name in FIELDS}, environ, flags=True)
