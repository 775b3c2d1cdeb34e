"""Training passes go on, and no update follows."""

from __future__ import annotations

from typing import Iterator

from ....model.report import WARNING, Diagnosis
from ....units import rough_duration
from ...stats.condition import Condition

_PATIENCE_SECONDS, _FEWEST_PASSES = 20.0, 20
_FIRST_PATIENCE_SECONDS, _FIRST_PASSES = 45.0, 200  # gradients may be adding up
_SKIPPED = (
    "Look for a test that skips the rest of the step, as for a loss that is NaN, or for validation under record()."
)
_FORGOTTEN = "Look for a test that skips Trainer.step(). If the script updates by hand, call mxnet_exporter.step()."


def check(condition: Condition) -> Iterator[Diagnosis]:
    missing = condition.latest.vitals.missing_updates
    if missing is None or missing.is_elsewhere:
        return
    usual = missing.usual_passes
    seconds, passes = (
        (_FIRST_PATIENCE_SECONDS, _FIRST_PASSES)
        if usual is None
        else (_PATIENCE_SECONDS, max(_FEWEST_PASSES, 3 * usual))
    )
    if missing.seconds >= seconds and missing.passes >= passes:
        where = str(missing.place) if missing.place else None
        nor = "" if missing.has_backward else " or backward pass"
        yield Diagnosis(
            "no_update",
            WARNING,
            f"The network learns nothing: {missing.passes:,} training passes{f' at {where}' if where else ''} have "
            f"run in {rough_duration(missing.seconds)} with no update{nor}.",
            _FORGOTTEN if missing.has_backward else _SKIPPED,
            where=where,
            evidence={"passes": missing.passes, "seconds": missing.seconds, "usual_passes": usual},
        )
