"""The inside of a reader that runs in the test's own process."""

import threading
from contextlib import contextmanager
from unittest import mock


def internals(exporter):
    """Its window maker, brought up to date."""
    exporter.flush()
    return exporter._session._memory.reader._follower._maker


@contextmanager
def held_up(owner, method):
    """Our thread that next calls this stays in it."""
    entered, released, original = threading.Event(), threading.Event(), getattr(owner, method)

    def wait(*arguments):
        entered.set(), released.wait()
        return original(*arguments)

    with mock.patch.object(owner, method, wait):
        assert entered.wait(20)
        try:
            yield
        finally:
            released.set()
