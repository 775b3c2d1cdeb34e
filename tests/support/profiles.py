"""Traces and tables in MXNet's layout, for tests that need to know every figure in them."""

import json

from mxnet_exporter.saved.inputs import load_report

from .processes import COMMAND, run

DEVICES = ("cpu/0", "gpu/0")
FOOTER = '\n\n    ],\n    "displayTimeUnit": "ms"\n}\n'


def header():
    events = (
        f'        {{\n            "ph": "M",\n            "args": {{\n                "name": "{name}"\n'
        f'            }},\n            "pid": {pid},\n            "name": "process_name"\n        }}'
        for pid, name in enumerate(DEVICES)
    )
    return '{\n    "traceEvents": [\n' + ",\n".join(events)


def _event(name, category, phase, time, pid, extra=""):
    return (
        f',\n\n    {{\n        "name": "{name}",\n        "cat": "{category}",\n        "ph": "{phase}",\n'
        f'        "ts": {time},\n{extra}        "pid": {pid},\n        "tid": 16087144407351271727\n    }}\n'
    )


def call(name, start, duration, device=0):
    """Twice, as MXNet writes it."""
    times = (start, start + duration)
    return "".join(_event(name, "operator", phase, time, device) for phase, time in zip("BE", times)) + "".join(
        _event(name, "operator", phase, time, 10847949044720084585) for phase, time in zip("be", times)
    )


def memory(time, used, device="cpu/0"):
    name = f"Memory: {device}"
    return _event(name, "Device Storage", "C", time, 13545698322897290393, f'        "args": {{ "{name}": {used} }},\n')


def trace(*events):
    return header() + "".join(events) + FOOTER


def table(rows, peak_kb=96.076):
    """`rows` are (name, calls, milliseconds each)."""
    heading = "Name" + "Total Count".rjust(37)
    rule = "----" + "-----------".rjust(37)
    times = "".join(title.rjust(17) for title in ("Time (ms)", "Min Time (ms)", "Max Time (ms)", "Avg Time (ms)"))
    sizes = "".join(f"{word} Use  (kB)".rjust(17) for word in ("Min", "Max", "Avg"))
    dashes = "-------------".rjust(17)
    lines = [
        *("", "Profile Statistics:", "\tNote the difference in units for different entries."),
        *("Device Storage", "=" * 17, heading + sizes, rule + 3 * dashes),
        *(f"{'Memory: cpu/0':<25}{3:>16} {1:>16.4f} {peak_kb:>16.4f} {(peak_kb - 1) / 2:>16.4f}", ""),
        *("operator", "=" * 17, heading + times, rule + 4 * dashes),
        *(f"{name:<25}{calls:>16} {calls * each:>16.4f}" + f" {each:>16.4f}" * 3 for name, calls, each in rows),
    ]
    return "\n".join(lines) + "\n\n"


def profiles_in(content):
    with open("input", "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return load_report("input").profiles


def reported(*arguments, **options):
    return json.loads(run(COMMAND, "report", "--format", "json", *arguments, **options).stdout)["profiles"]
