"""A page from another site must neither read a report nor accept a slowdown through the browser of someone who can."""

from __future__ import annotations

import ipaddress
import socket
from email.message import Message
from urllib.parse import urlsplit

_OPEN_ROUTES = ("/metrics", "/healthz")  # Prometheus and probes know us by any name


def refusal_of_foreign_page(headers: Message, own_host: str) -> str | None:
    """Browsers say which page posts. Programs such as curl name none, and may use any name for us."""
    page, host = headers.get("Origin") or headers.get("Referer"), headers.get("Host", "")
    if not page:
        return None
    if page.lower().split("/")[2:3] != [host.lower()]:
        return "Another site's page may not do that.\n"
    if not _is_ours(host, own_host):
        return "A page may do that only at the exporter's own address. Open it by IP address, or use curl -X POST.\n"
    return None


def refusal_of_foreign_name(headers: Message, own_host: str, path: str, local_address: str) -> str | None:
    """A page need not say that it reads. So on loopback, which no other machine should reach, the name decides."""
    address = ipaddress.ip_address(local_address.partition("%")[0])
    is_loopback = (getattr(address, "ipv4_mapped", None) or address).is_loopback
    if is_loopback and path not in _OPEN_ROUTES and not _is_ours(headers.get("Host", "localhost"), own_host):
        return "Open this at 127.0.0.1 or localhost. A proxy in front of it must send one of those as the Host.\n"
    return None


def _is_ours(host: str, own_host: str) -> bool:
    """Whoever owns any other name can point it at us, and its pages then look like our own."""
    try:
        name = urlsplit("//" + host).hostname or ""
        return name in ("localhost", own_host.lower(), socket.gethostname().lower()) or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
