"""How every Python under the command finds the hook, the spool and its settings."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Dict, Optional

from ..job.files import boot_id, write_atomically
from ..job.follow import WATCH_VARIABLE
from ..settings import ENV_PREFIX, FIELDS, Settings

WATCH_PREFIX = "watch-"

_HOOK = Path(__file__).resolve().parents[1] / "job" / "site"


def environment(settings: Settings, spool: str, url: Optional[str], is_private: bool) -> Dict[str, str]:
    """The settings are in a file, which a launcher does not copy to other hosts as it does variables."""
    options = {**settings.for_a_job(), "watched": True, "host_process": os.getpid()}
    about = {"boot_id": boot_id(), "url": url, "is_private": is_private, "options": options}
    path, ours = os.path.join(spool, WATCH_PREFIX + os.urandom(8).hex()), {ENV_PREFIX + name.upper() for name in FIELDS}
    write_atomically(path, json.dumps(about).encode(), 0o644)
    with suppress(OSError):
        os.chmod(path, 0o644)  # a worker may become another user, and it holds nothing private
    variables = {variable: text for variable, text in our_own_environment().items() if variable not in ours}
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, (str(_HOOK), os.environ.get("PYTHONPATH"))))
    return {**variables, WATCH_VARIABLE: path}


def our_own_environment() -> Dict[str, str]:
    """As we were given it. Where no locale is set, Python sets one as it starts."""
    variables = dict(os.environ)
    with suppress(OSError):
        given = dict(
            os.fsdecode(item).partition("=")[::2] for item in Path("/proc/self/environ").read_bytes().split(b"\0")
        )
        variables.pop("LC_CTYPE", None)
        variables.update({"LC_CTYPE": given["LC_CTYPE"]} if "LC_CTYPE" in given else {})
    return variables
