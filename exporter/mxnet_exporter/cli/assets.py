"""Writes the rules and dashboards for someone's own Prometheus and Grafana."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..errors import InputError

_PACKAGED = Path(__file__).parent.parent / "assets"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR")
    parser.add_argument("--force", action="store_true", help="replace files that differ, such as tuned thresholds")


def run(arguments: argparse.Namespace) -> int:
    target = Path(arguments.directory)
    files = {
        target / destination / path.name: path.read_bytes()
        for folder, destination in (("rules", "prometheus"), ("dashboards", "grafana"))
        for path in sorted((_PACKAGED / folder).iterdir())
    }
    try:
        for path, content in files.items():
            if not arguments.force and path.exists() and path.read_bytes() != content:
                raise InputError(f"{path}: it differs from ours, so nothing was written. Add --force to replace it.")
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            print(path)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be written ({error.strerror}). Choose another directory.") from None
    print(
        f"\nAdd {target / 'prometheus' / '*.yml'} to Prometheus's rule_files, and import the JSON files into Grafana."
    )
    return 0
