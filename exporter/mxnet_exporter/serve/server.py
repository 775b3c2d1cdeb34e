"""An HTTP server that no client can tie up, and that a forked child does not keep open."""

from __future__ import annotations

import errno
import gzip
import resource
import select
import socket
import ssl
import threading
import time
from contextlib import nullcontext, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

from ..descriptors import OwnSocket
from ..health import Health
from ..log import logger
from ..threads import start_thread
from .origin import refusal_of_foreign_name, refusal_of_foreign_page
from .service import Answer, Service

SPARE_PORTS = 64
_MOST_CONNECTIONS = 100
_DESCRIPTORS_FOR_EACH_CONNECTION = 8  # of the process's limit: the others are the script's
_SILENCE_SECONDS = 10.0
_SECONDS_BETWEEN_BINDS = 5.0
_SECONDS_BETWEEN_CHECKS = 1.0  # of whether the script has closed the listener


class Server:
    def __init__(self, service: Service, host: str, tls: ssl.SSLContext | None) -> None:
        self.url: str | None = None
        self.health = service.sources["http"] = Health("http")
        self.service = service
        self.host, self._tls = host.strip("[]"), tls
        self._listener: OwnSocket | None = None
        self._connections: dict[OwnSocket, None] = {}  # oldest first
        self._closed = threading.Event()
        self._port = 0

    def listen(self, port: int, spare_ports: int = 0) -> None:
        """Raises OSError if it can have neither `port` nor one of the spare ones after it."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        last = min(port + spare_ports, 65535) if port else 0
        for candidate in range(min(port, last), last + 1):
            try:
                listener = socket.create_server((self.host, candidate), family=family, backlog=128)
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE or candidate == last:
                    raise
        listener.setblocking(False)
        self._listener, self._port = OwnSocket(listener), listener.getsockname()[1]
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        shown = f"[{shown}]" if ":" in shown else shown
        self.url = f"{'https' if self._tls else 'http'}://{shown}:{self._port}"
        if port and candidate != port:
            logger.warning("port %d is taken, so this process uses %d", port, candidate)
        self.health.succeeded()
        start_thread("http", self._accept, self._listener)

    def listen_when_possible(self, port: int, spare_ports: int) -> None:
        def attempt() -> bool:
            try:
                self.listen(port, spare_ports)
            except (OSError, UnicodeError) as error:
                self.health.failed(f"cannot listen on {self.host}:{port} ({error})")
                return False
            return True

        def keep_trying() -> None:
            while not self._closed.wait(_SECONDS_BETWEEN_BINDS):
                if attempt():
                    return logger.info("now serving %s", self.url)

        if not attempt():
            start_thread("bind", keep_trying)

    def _accept(self, listener: OwnSocket) -> None:
        while not self._closed.is_set():
            if not listener.is_ours:  # the script has closed it
                listener.close()
                return self.listen_when_possible(self._port, 0)
            try:
                if listener.wait_for_input(_SECONDS_BETWEEN_CHECKS):
                    self._take(listener.socket.accept()[0])
            except (OSError, RuntimeError):  # closed, or out of descriptors or threads
                self._closed.wait(0.1)

    def _take(self, accepted: socket.socket) -> None:
        if self._closed.is_set():
            return accepted.close()
        accepted.settimeout(_SILENCE_SECONDS)
        if self._tls:  # the handshake comes with the first read, on the connection's own thread
            accepted = self._tls.wrap_socket(accepted, server_side=True, do_handshake_on_connect=False)
        connection = OwnSocket(accepted)
        self._make_room()
        self._connections[connection] = None
        try:
            start_thread("client", self._serve, connection)
        except RuntimeError:
            self._forget(connection)
            raise

    def _make_room(self) -> None:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // _DESCRIPTORS_FOR_EACH_CONNECTION
        most = _MOST_CONNECTIONS if limit < 0 else max(min(limit, _MOST_CONNECTIONS), 2)
        for oldest in list(self._connections)[: 1 - most]:
            oldest.hang_up()
            self.health.dropped += 1
        while len(self._connections) >= most and not self._closed.wait(0.001):  # their threads close them
            pass

    def _serve(self, connection: OwnSocket) -> None:
        try:
            with suppress(OSError, ValueError):
                if connection.wait_for_input(_SILENCE_SECONDS):
                    _Handler(connection, self)
        finally:
            self._forget(connection)
            self.health.cpu_seconds += time.thread_time()

    def _forget(self, connection: OwnSocket) -> None:
        connection.close()
        self._connections.pop(connection, None)

    def close(self) -> None:
        self._closed.set()
        for connection in list(self._connections):
            connection.hang_up()
        if self._listener:
            self._listener.hang_up()
            self._listener.close()

    def close_in_child(self) -> None:
        for copy in filter(None, (self._listener, *self._connections)):
            copy.close()


class _Handler(BaseHTTPRequestHandler):
    server: Any
    server_version, sys_version = "mxnet-exporter", ""

    def __init__(self, connection: OwnSocket, server: Server) -> None:
        self._own = connection
        super().__init__(connection.socket, ("", 0), server)  # type: ignore[arg-type]

    def _respond(self) -> None:
        url = urlsplit(self.path)
        # Prometheus keeps to its own interval, and a late answer would tell it that the job is down.
        is_prometheus = "X-Prometheus-Scrape-Timeout-Seconds" in self.headers
        with nullcontext() if is_prometheus else self.server.service.turn(url.path, self._has_left):
            if not self._has_left():
                self._answer(url)

    def _has_left(self) -> bool:
        """A client that has only finished sending still gets its answer."""
        waiting = select.poll()
        waiting.register(self._own.number, select.POLLHUP)
        return not self._own.is_ours or bool(waiting.poll(0))

    def _refusal(self, path: str) -> str | None:
        if self.command == "POST":
            return refusal_of_foreign_page(self.headers, self.server.host)
        if isinstance(self.connection, ssl.SSLSocket):  # a foreign name does not match the certificate
            return None
        return refusal_of_foreign_name(self.headers, self.server.host, path, self.connection.getsockname()[0])

    def _answer(self, url: SplitResult) -> None:
        began = time.monotonic()
        try:
            refusal = self._refusal(url.path)
            if refusal:
                answer = Answer(403, "text/plain", refusal.encode())
            else:
                query, accept = dict(parse_qsl(url.query)), self.headers.get("Accept", "")
                answer = self.server.service.answer(self.command, url.path, query, accept)
            self.server.health.succeeded()
        except Exception as error:
            self.server.health.failed(error)
            answer = Answer(500, "text/plain", b"mxnet-exporter failed here; its log says why.\n")
        if not self._own.is_ours:
            return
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
