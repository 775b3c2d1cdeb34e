"""A user and a password in an address. `urllib` takes none there, and no message may show them."""

import base64
import re
from typing import Dict
from urllib.parse import unquote_to_bytes

# Up to the last @, since people paste passwords that hold one, or a slash; unless a host and a path come first.
_ADDRESS = re.compile(r"(?P<scheme>\w+://)?(?:(?![^/:@]+(?::\d+)?/)(?P<credentials>.*)@)?(?P<rest>.*)", re.DOTALL)


def without_credentials(address: str) -> str:
    return _ADDRESS.sub(r"\g<scheme>\g<rest>", address, count=1)


def authorization(address: str) -> Dict[str, str]:
    """The header for basic authentication, if the address names a user."""
    credentials = _ADDRESS.sub(r"\g<credentials>", address, count=1)
    user, _, password = map(unquote_to_bytes, credentials.partition(":"))
    return {"Authorization": f"Basic {base64.b64encode(user + b':' + password).decode()}"} if credentials else {}
