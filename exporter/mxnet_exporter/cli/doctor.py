"""Says what works on this machine, and how to fix the rest."""

from __future__ import annotations

import argparse
import os
import socket
import subprocess
import sys
import tempfile
from typing import NamedTuple

from ..errors import InputError
from ..serve.tls import load_context
from ..settings import Settings
from .options import add_settings, settings_from

_OK, _NOTE, _PROBLEM = "ok", "note", "PROBLEM"
_TIMEOUT_SECONDS = 90

# Each runs in a child, since these are the things that crash or hang.
_TRY_MXNET = """
import mxnet as mx, numpy, mxnet_exporter, urllib.request
with mxnet_exporter.start(port=0) as exporter:
    mx.nd.dot(mx.nd.ones((8, 8)), mx.nd.ones((8, 8)))
    exporter.flush()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    seen = b'operator="dot"' in opener.open(exporter.url + "/metrics").read()
    obstacle = exporter._recording.part("timer").report()[-1]
print(mx.__version__, numpy.__version__, int(seen), obstacle)
"""
_TRY_NVML = """
import os, pynvml
from mxnet_exporter.host.nvml.mapping import visible_gpus
from mxnet_exporter.host.nvml.card import text
pynvml.nvmlInit()
handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
visible = visible_gpus([text(pynvml.nvmlDeviceGetUUID(handle)) for handle in handles], os.environ)
print(len(visible))
"""


class Finding(NamedTuple):
    level: str
    text: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, ("config", "host", "port", "web_config", "spool"))


def run(arguments: argparse.Namespace) -> int:
    settings: Settings | None
    try:
        settings = settings_from(arguments)
        if settings.web_config:
            load_context(settings.web_config)
        off = Finding(_NOTE, "The exporter is turned off by the 'enabled' setting.")
        first = Finding(_OK, "The settings are valid.") if settings.enabled else off
    except InputError as error:
        settings, first = None, Finding(_PROBLEM, str(error))
    levels = []
    for finding in (first, _mxnet(settings), _gpus(), *((_port(settings), _scratch(settings)) if settings else ())):
        levels.append(finding.level)
        print(f"{finding.level:<8} {finding.text}", flush=True)
    return int(_PROBLEM in levels)


def _try(code: str, timeout: float) -> tuple[list[str], str]:
    """The words that the child printed last, or else its error."""
    environ = {name: value for name, value in os.environ.items() if not name.startswith(("MXNET_EXPORTER_", "DMLC_"))}
    environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # an injected bundle is not installed
    try:
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, env=environ, timeout=timeout)
    except subprocess.TimeoutExpired:
        return [], f"no answer in {timeout:.0f} seconds"
    output, errors = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    if done.returncode == 0 and output.strip():
        return output.strip().splitlines()[-1].split(), ""
    named = [line for line in errors.splitlines() if "Error" in line.split(":")[0] and not line.startswith(" ")]
    return [], named[-1] if named else f"exit status {done.returncode}"


def explain_import_failure(error: str) -> str:
    if "No module named 'mxnet'" in error:
        return "MXNet is not installed for this Python. Run: pip install mxnet==1.9.1 'numpy<1.24'"
    if "numpy" in error or "np." in error:
        fix = "Run: pip install 'numpy<1.24'"
        if sys.version_info >= (3, 12):
            fix = "Use Python 3.11, or on 3.12 install numpy==1.26.4 and set numpy.bool = bool before importing MXNet."
        return f"MXNet crashes on this NumPy ({error.rstrip('.')}). {fix}"
    if "distutils" in error:
        return "MXNet needs distutils, which this Python lacks. Run: pip install setuptools"
    if ".so" in error:
        return (
            f"MXNet misses a system library ({error}). Install it: on Debian, libquadmath0 and libgomp1; "
            "for a CUDA build, the CUDA libraries of its version."
        )
    return f"MXNet does not run ({error}). Reinstall it: pip install mxnet==1.9.1 'numpy<1.24'"


def _mxnet(settings: Settings | None) -> Finding:
    words, error = _try(_TRY_MXNET, _TIMEOUT_SECONDS)
    if error:
        return Finding(_PROBLEM, explain_import_failure(error) + " ('report' and 'sidecar' need no MXNet.)")
    versions = f"MXNet {words[0]}, NumPy {words[1]}, Python {sys.version.split()[0]}"
    if words[2] == "1" and words[3:]:
        fix = "To have the timer, use an official wheel of MXNet on Linux x86-64, and install the exporter there."
        return Finding(_NOTE, f"{versions}: {' '.join(words[3:])} {fix}")
    if words[2] == "1":
        unused = " Your settings choose MXNet's profiler instead." if settings and settings.uses_profiler else ""
        return Finding(_OK, f"{versions}: an operator call reached /metrics, from the timer.{unused}")
    return Finding(
        _PROBLEM, f"{versions}: no call reached /metrics. Use MXNet 1.6 or later, and unset MXNET_PROFILER_AUTOSTART."
    )


def _gpus() -> Finding:
    words, error = _try(_TRY_NVML, 10)
    if "NotFound" in error or "NotLoaded" in error:
        return Finding(
            _NOTE, "No NVIDIA driver, so no GPU metrics; all else works. In a container, pass the GPU in (--gpus)."
        )
    if error:
        return Finding(
            _PROBLEM, f"The NVIDIA driver fails ({error}). See what nvidia-smi says; after an upgrade, reboot."
        )
    return Finding(_OK, f"NVML shows {words[0]} GPUs for this job.")


def _port(settings: Settings) -> Finding:
    address = f"{settings.host}:{settings.port}"
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        socket.create_server((settings.host.strip("[]"), settings.port), family=family).close()
    except (OSError, UnicodeError) as error:
        reason = str(error).split(" (while")[0]
        return Finding(
            _PROBLEM,
            f"Cannot listen on {address} ({reason}). A job would go on, on the next free port if there is one. "
            "Choose another with --port, or another --host.",
        )
    return Finding(_OK, f"{address} is free.")


def _scratch(settings: Settings) -> Finding:
    directory = settings.spool or tempfile.gettempdir()
    try:
        with tempfile.TemporaryFile(dir=directory if os.path.exists(directory) else os.path.dirname(directory)) as file:
            file.write(bytes(1 << 20))
    except OSError as error:
        return Finding(
            _PROBLEM, f"Cannot write to {directory} ({error.strerror}). Set TMPDIR or --spool to a writable place."
        )
    return Finding(_OK, f"{directory} is writable.")
