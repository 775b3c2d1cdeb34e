"""The variables through which every Python under the command finds the hook, the spool and its settings."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from ..settings import ENV_PREFIX, FIELDS, SERVING, WATCH_VARIABLE, Settings

_HOOK = Path(__file__).resolve().parents[1] / "bootstrap" / "hook"


def environment(settings: Settings, spool: str, url: str | None) -> dict[str, str]:
    ours = {ENV_PREFIX + name.upper(): name for name in FIELDS}
    variables = {variable: text for variable, text in our_own_environment().items() if variable not in ours}
    for variable, name in ours.items():
        if name not in SERVING and getattr(settings, name) != FIELDS[name].default:
            variables[variable] = str(getattr(settings, name))
    variables[ENV_PREFIX + "SPOOL"], variables[WATCH_VARIABLE] = spool, url or "sidecar"
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, (str(_HOOK), os.environ.get("PYTHONPATH"))))
    return variables


def our_own_environment() -> dict[str, str]:
    """As we were given it. Where no locale is set, Python sets one as it starts."""
    variables = dict(os.environ)
    with suppress(OSError):
        given = dict(
            os.fsdecode(item).partition("=")[::2] for item in Path("/proc/self/environ").read_bytes().split(b"\0")
        )
        variables.pop("LC_CTYPE", None)
        variables.update({"LC_CTYPE": given["LC_CTYPE"]} if "LC_CTYPE" in given else {})
    return variables
