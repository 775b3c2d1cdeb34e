"""The variables through which every Python under the command finds the hook, the spool and its settings."""

from __future__ import annotations

import os
from pathlib import Path

from ..settings import ENV_PREFIX, FIELDS, SERVING, WATCH_VARIABLE, Settings

_HOOK = Path(__file__).resolve().parents[1] / "bootstrap" / "hook"


def environment(settings: Settings, spool: str, url: str | None) -> dict[str, str]:
    ours = {ENV_PREFIX + name.upper(): name for name in FIELDS}
    variables = {variable: text for variable, text in os.environ.items() if variable not in ours}
    for variable, name in ours.items():
        if name not in SERVING and getattr(settings, name) != FIELDS[name].default:
            variables[variable] = str(getattr(settings, name))
    variables[ENV_PREFIX + "SPOOL"], variables[WATCH_VARIABLE] = spool, url or "sidecar"
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, (str(_HOOK), os.environ.get("PYTHONPATH"))))
    return variables
