"""A page from another site must not accept a slowdown through the browser of someone who can reach the job."""

from __future__ import annotations

import ipaddress
import socket
from email.message import Message
from urllib.parse import urlsplit


def refusal_of_foreign_page(headers: Message, own_host: str) -> str | None:
    """Browsers say which page asks. Programs such as curl name none, and may use any name for us."""
    page, host = headers.get("Origin") or headers.get("Referer"), headers.get("Host", "")
    if not page:
        return None
    try:
        if urlsplit(page).netloc.lower() != host.lower():
            return "Another site's page may not do that.\n"
        name = urlsplit("//" + host).hostname or ""
        # Whoever owns any other name can point it at us, and its pages then look like our own.
        if name not in ("localhost", own_host.lower(), socket.gethostname().lower()):
            ipaddress.ip_address(name)
    except ValueError:
        return "A page may do that only at the exporter's own address. Open it by IP address, or use curl -X POST.\n"
    return None
