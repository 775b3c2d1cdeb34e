"""Commands under `mxnet-exporter watch`, and real model servers to put there."""

import json
import os
import shutil
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from .processes import COMMAND, ROOT, eventually, free_port, need, run, running_with_children
from .scrape import get, get_json, scrape

SERVING = ROOT / "tests/programs/serving"


def watched(*command, flags=(), **options):
    """Runs it to its end. Gives its profiles too."""
    done = run(COMMAND, "watch", "--port", "0", "--report", "report.json", *flags, "--", *command, **options)
    done.profiles = json.loads(Path("report.json").read_text())["profiles"]
    return done


@contextmanager
def watching(*command, flags=(), **options):
    """While it runs. Nothing of it is left afterwards."""
    port = free_port()
    words = [COMMAND, "watch", "--port", port, *flags, "--", *command]
    with running_with_children(*words, **options) as process:
        process.url, process.port = f"http://127.0.0.1:{port}", port
        process.profiles = lambda: get_json(f"{process.url}/report.json")["profiles"]
        try:
            eventually(lambda: get(f"{process.url}/healthz"))
            yield process
        finally:
            with suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        child.kill()


def graph_on_gpus(python, network, *options):
    """A graph, past its first steps, of one of tests/programs/gpu/networks.py, and the metrics beside it."""
    with watching(python, ROOT / "tests/programs/gpu/networks.py", network, "600", *options) as watch:

        def measured():
            graphs = [profile["graph"] for profile in watch.profiles()]
            return (
                graphs
                and graphs[0]
                and graphs[0]["steps"] >= 5
                and scrape(watch.url)("step_duration_seconds_count") > 25
                and graphs[0]
            )

        return eventually(measured, 150), scrape(watch.url)


def _multi_model_server(programs, port, preload):
    need("java")
    for folder in ("model", "store"):
        os.makedirs(folder, exist_ok=True)
    Path("model/app.py").write_text((SERVING / "app.py").read_text().replace('"slow"', repr(os.path.abspath("slow"))))
    run(programs / "model-archiver", "-f", "--model-name=m", "--model-path=model", "--handler=app:handle")
    shutil.move("m.mar", "store/m.mar")
    Path("mms.properties").write_text(
        f"inference_address=http://127.0.0.1:{port}\nmanagement_address=http://127.0.0.1:{free_port()}\n"
        f"default_workers_per_model=2\npreload_model={str(preload).lower()}\n"
    )
    flags = "--start --foreground --model-store store --models m=m.mar --mms-config mms.properties"
    return [programs / "multi-model-server", *flags.split()]


@contextmanager
def model_server(kind):
    """`kind` is `gunicorn` or `multi-model-server`, and flags. Gives `watch`, whose `ask(size)` makes a request."""
    programs, (name, *flags), port = ROOT / ".venvs/conformance/bin", kind.split(), free_port()
    need(str(programs / name))
    if name == "gunicorn":
        command = [programs / name, "-w2", f"-b127.0.0.1:{port}", "--pythonpath", SERVING, *flags, "app:flask_app()"]
    else:
        command = _multi_model_server(programs, port, preload=bool(flags))
    variables = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT / "exporter")}

    def ask(size):
        headers = {"Content-Type": "application/octet-stream"}
        return float(get(urllib.request.Request(f"http://127.0.0.1:{port}/predictions/m", b"%d" % size, headers)))

    with ExitStack() as stack:
        # multi-model-server's sockets have fixed names, and need a short path.
        variables["TEMP"] = stack.enter_context(TemporaryDirectory(dir="/tmp"))
        log = stack.enter_context(open("server.log", "w"))
        watch = stack.enter_context(watching(*command, env=variables, stdout=log, stderr=log))
        eventually(lambda: get(f"http://127.0.0.1:{port}/ping"), 90)
        watch.ask = ask
        yield watch
