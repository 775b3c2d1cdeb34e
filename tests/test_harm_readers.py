"""What a client of the server can and cannot do to the job. benchmarks/readers.py measures what it costs."""

import socket
from http.client import HTTPConnection
from urllib.error import HTTPError
from urllib.request import Request

import pytest

from mxnet_exporter.serve.allowance import Allowance
from mxnet_exporter.serve.server import Server
from mxnet_exporter.serve.service import Service
from support.scrape import get

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("headers", "refused"),
    [
        ({}, False),
        ({"Host": "trainer.team.svc:10042"}, False),  # curl, through a Service
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, False),  # a forwarded port
        ({"Host": "[::1]:1", "Origin": "http://[::1]:1"}, False),
        ({"Host": socket.gethostname(), "Origin": f"http://{socket.gethostname()}"}, False),
        ({"Origin": "http://other.example"}, True),
        ({"Origin": "null"}, True),
        ({"Origin": "http://["}, True),
        ({"Referer": "http://other.example/page"}, True),
        ({"Host": "other.example:10042", "Origin": "http://other.example:10042"}, True),
        ({"Host": "127.0.0.1.other.example", "Origin": "http://127.0.0.1.other.example"}, True),
    ],
)
def test_who_may_accept_a_baseline(headers, refused, stack):
    server = Server(Service(list), "127.0.0.1", None)
    server.listen(0)
    stack.callback(server.close)
    with pytest.raises(HTTPError) as answer:
        get(Request(server.url + "/baseline", b"", headers))
    assert answer.value.code == (403 if refused else 404)  # there is no trainer


@pytest.mark.parametrize(
    ("host", "path", "status"),
    [
        *(("other.example:10042", path, 403) for path in ("/", "/report.json", "/trace.json", "/graph.json")),
        ("127.0.0.1.other.example", "/report.json", 403),
        ("trainer.team.svc", "/metrics", 200),
        *((host, "/report.json", 200) for host in ("localhost:8000", "[::1]:1", socket.gethostname())),
    ],
)
def test_who_may_read_from_loopback(host, path, status, stack):
    server = Server(Service(list), "127.0.0.1", None)
    server.listen(0)
    stack.callback(server.close)
    connection = HTTPConnection(server.url[len("http://") :])
    connection.request("GET", path, headers={"Host": host})
    assert connection.getresponse().status == status


def test_a_route_that_has_spent_its_time_waits_while_the_job_is_busy(monkeypatch):
    naps, busy = [], [0.0]

    def nap(seconds):
        naps.append(seconds)
        busy[0] += seconds * is_training

    clock = {"monotonic": lambda: sum(naps), "thread_time": lambda: spent, "process_time": lambda: busy[0]}
    monkeypatch.setattr("mxnet_exporter.serve.allowance.time", type("Clock", (), {"sleep": nap, **clock}))
    for is_training, shares in ((True, (0.008, 0.011)), (False, (0.2, 1))):  # noqa: B007
        allowance, spent, before = Allowance(30), 0.0, sum(naps)
        for _ in range(200):
            with allowance.turn(lambda: False):
                spent += 0.01
        assert shares[0] < spent / (sum(naps) - before) < shares[1]
