"""What differs between the records of two runs."""

from __future__ import annotations

from ..model.report import Difference, RunRecord


def differences(new: RunRecord | None, old: RunRecord | None) -> list[Difference]:
    """What one of them does not know is no difference, but a variable that is not set is."""
    if not (new and old):
        return []
    now, then = _facts(new), _facts(old)
    found = [Difference(what, then[what], now[what]) for what in now if now[what] and then.get(what)]
    names = sorted({*new.variables, *old.variables})
    found += [Difference(name, old.variables.get(name), new.variables.get(name)) for name in names]
    return [one for one in found if one.old != one.new]


def _facts(run: RunRecord) -> dict[str, str | None]:
    return {
        "command": run.command,
        "host": run.host,
        "CPU": run.cpu,
        "cores": f"{run.cores:g}" if run.cores else None,
        "GPUs": ", ".join(run.gpus) or "none",
        **{f"version of {name}": version for name, version in run.versions.items()},
        **{f"batch of {phase}": shape for phase, shape in run.batch_shapes.items()},
        "hybridized": run.hybridized,
        "optimizer": run.optimizer,
    }
