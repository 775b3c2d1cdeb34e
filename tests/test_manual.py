"""Runs the manual's commands, page by page, and checks that they still print the words that it shows."""

import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from support import servers
from support.processes import ROOT, eventually, free_port, need, run, running_with_children

pytestmark = pytest.mark.slow

PAGES = {path.name: path.read_text() for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
# No container engine and no GPU is at hand. CI is the scripts, and test_installation.py does what pip would.
NOT_RUN = ("docker ", "nvprof ", "nsys ", "scripts/demo", "scripts/test", ".ci/run", "pip install")


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", PAGES[page], re.MULTILINE | re.DOTALL)


def commands_in(language, text):
    """Each with the lines of output that are shown for it."""
    lines = text.replace("\\\n", "").splitlines()
    parts = re.split(r"^\$ ", "\n".join(lines), flags=re.MULTILINE)[1:] if language == "console" else lines
    return [(part.splitlines()[0], part.splitlines()[1:]) for part in parts if not part.startswith(NOT_RUN)]


def lines_missing_from(output, shown):
    """Figures differ from run to run, and so do a few words, such as the smallest parts of a step."""

    def words(line):
        return set(re.findall(r"[A-Za-z_]{3,}", line.replace("mxnet-exporter:", "")))

    printed = list(map(words, output.splitlines()))
    return [line for line in shown if not any(len(words(line) & one) >= 0.7 * len(words(line)) for one in printed)]


class Terminal:
    def __init__(self, stack, ports):
        self._stack, self._ports, self._has_server = stack, ports, False

    def local(self, text):
        return re.sub(r"127\.0\.0\.1:(\d+)", lambda match: f"127.0.0.1:{self._ports.get(match[1], match[1])}", text)

    def enter(self, command, shown):
        shell = ("bash", "-o", "pipefail", "-c", self.local(command.rstrip("& ")))
        if command.endswith("&"):
            with open("background", "w") as output:
                self._stack.enter_context(running_with_children(*shell, stdout=output, stderr=output))
            self._has_server = True
            return eventually(lambda: not lines_missing_from(Path("background").read_text(), shown), 120)

        def faults():
            done = run(*shell, status=None)
            output = done.stdout + done.stderr
            return (done.returncode or lines_missing_from(output, shown)) and (command, done.returncode, output)

        with suppress(AssertionError):  # a reader would wait for the server too
            return eventually(lambda: self._has_server and not faults(), 60 * self._has_server)
        assert not faults()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_pages_examples(page, stack, request, monkeypatch):
    for folder in ("examples", "kubernetes"):
        shutil.copytree(ROOT / folder, folder)
    ports = {"10042": free_port(), "8000": free_port()}
    if "--pushgateway" in PAGES[page]:
        ports["9091"] = stack.enter_context(servers.pushgateway()).split(":")[1]
    if "$ helm" in PAGES[page]:
        request.getfixturevalue("api_server")
    programs = (Path(sys.executable).parent, ROOT / ".tools/kubernetes/bin", os.environ["PATH"])
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, programs)))
    monkeypatch.setenv("MXNET_EXPORTER_PORT", str(ports["10042"]))
    monkeypatch.setenv("HOME", os.getcwd())
    terminal = Terminal(stack, ports)
    for language, text in blocks(page):
        if language in ("console", "sh"):
            for command, shown in commands_in(language, text):
                terminal.enter(command, shown)
        elif language == "python":
            run(sys.executable, "-c", text)
        elif language == "promql":
            Path("query.yml").write_text(
                yaml.safe_dump({"groups": [{"name": "a", "rules": [{"record": "a", "expr": text}]}]})
            )
            run(need("promtool"), "check", "rules", "query.yml")
        elif language == "yaml" and text.startswith("# "):  # which names its file
            Path(text.split()[1]).write_text(text)
        else:
            assert {"yaml": yaml.safe_load, "json": json.loads, "text": str}[language](text)


@pytest.mark.fast
def test_a_message_that_was_reworded_is_noticed():
    shown = ["mxnet-exporter: the command ended with status 0 after 3.88 s"]
    assert not lines_missing_from("mxnet-exporter: the command ended with status 0 after 12 ms", shown)
    assert lines_missing_from("mxnet-exporter: the job is done, with status 0", shown) == shown
