"""An HTTP server that no client can tie up, and that a forked child does not keep open."""

from __future__ import annotations

import errno
import gzip
import socket
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ..health import Health
from ..log import logger
from .service import Answer, Service

_MOST_CONNECTIONS = 100
_SILENCE_SECONDS = 10.0
_SECONDS_BETWEEN_BINDS = 5.0


class Server:
    def __init__(self, service: Service, host: str, tls: ssl.SSLContext | None) -> None:
        self.url: str | None = None
        self.health = service.sources["http"] = Health("http")
        self.service = service
        self._host, self._tls = host.strip("[]"), tls
        self._listener: socket.socket | None = None
        self._connections: dict[socket.socket, None] = {}  # oldest first
        self._closed = threading.Event()

    def listen(self, port: int, spare_ports: int = 0) -> None:
        """Raises OSError if it can have neither `port` nor one of the spare ones after it."""
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        last = min(port + spare_ports, 65535) if port else 0
        for candidate in range(min(port, last), last + 1):
            try:
                self._listener = listener = socket.create_server((self._host, candidate), family=family, backlog=128)
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE or candidate == last:
                    raise
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._host, self._host)
        shown = f"[{shown}]" if ":" in shown else shown
        self.url = f"{'https' if self._tls else 'http'}://{shown}:{listener.getsockname()[1]}"
        if port and candidate != port:
            logger.warning("port %d is taken, so this process uses %d", port, candidate)
        self.health.succeeded()
        threading.Thread(target=self._accept, args=(listener,), name="mxnet-exporter-http", daemon=True).start()

    def listen_when_possible(self, port: int, spare_ports: int) -> None:
        def attempt() -> bool:
            try:
                self.listen(port, spare_ports)
            except (OSError, UnicodeError) as error:
                self.health.failed(f"cannot listen on {self._host}:{port} ({error})")
            return self.url is not None

        def keep_trying() -> None:
            while not self._closed.wait(_SECONDS_BETWEEN_BINDS):
                if attempt():
                    return logger.info("now serving %s", self.url)

        if not attempt():
            threading.Thread(target=keep_trying, name="mxnet-exporter-bind", daemon=True).start()

    def _accept(self, listener: socket.socket) -> None:
        while not self._closed.is_set():
            try:
                connection, _ = listener.accept()
                connection.settimeout(_SILENCE_SECONDS)
                if self._tls:  # the handshake comes with the first read, on the connection's own thread
                    connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
                for oldest in list(self._connections)[: 1 - _MOST_CONNECTIONS]:
                    self._hang_up(oldest)
                    self.health.dropped += 1
                self._connections[connection] = None
                threading.Thread(
                    target=self._serve, args=(connection,), name="mxnet-exporter-client", daemon=True
                ).start()
            except (OSError, RuntimeError):  # closed, or out of descriptors or threads
                self._closed.wait(0.1)

    def _serve(self, connection: socket.socket) -> None:
        try:
            with suppress(OSError, ValueError):
                _Handler(connection, ("", 0), self)  # type: ignore[arg-type]
        finally:
            self._connections.pop(connection, None)
            connection.close()
            self.health.cpu_seconds += time.thread_time()

    def _hang_up(self, connection: socket.socket) -> None:
        self._connections.pop(connection, None)
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def close(self) -> None:
        self._closed.set()
        for connection in list(self._connections):
            self._hang_up(connection)
        if self._listener:
            self._hang_up(self._listener)  # wakes the thread in accept()
            self._listener.close()

    def close_in_child(self) -> None:
        """Only our copies of the descriptors: a shutdown would cut the parent's connections too."""
        for copy in (self._listener, *self._connections):
            if copy and copy.fileno() >= 0:
                socket.close(copy.detach())


class _Handler(BaseHTTPRequestHandler):
    server: Any
    server_version, sys_version = "mxnet-exporter", ""

    def _respond(self) -> None:
        began, url = time.monotonic(), urlsplit(self.path)
        origin = self.headers.get("Origin")
        try:
            if self.command == "POST" and origin and urlsplit(origin).netloc != self.headers.get("Host"):
                answer = Answer(403, "text/plain", b"Another site's page may not do that.\n")
            else:
                query, accept = dict(parse_qsl(url.query)), self.headers.get("Accept", "")
                answer = self.server.service.answer(self.command, url.path, query, accept)
            self.server.health.succeeded()
        except Exception as error:
            self.server.health.failed(error)
            answer = Answer(500, "text/plain", b"mxnet-exporter failed here; its log says why.\n")
        body = answer.body
        self.send_response(answer.status)
        if len(body) > 100_000 and "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body, compresslevel=1)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        if url.path == "/metrics" and answer.status == 200:
            self.server.service.scraped_at = max(self.server.service.scraped_at, began)

    do_GET = do_HEAD = do_POST = _respond

    def log_message(self, format: str, *args: Any) -> None:
        pass
