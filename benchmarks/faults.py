"""The faults that can be planted in a recording. Each multiplies the times of some sites' calls."""

from array import array
from collections import Counter, defaultdict
from itertools import islice
from typing import NamedTuple, Optional

from mxnet_exporter.analysis.live.profile import profile_of_snapshot
from mxnet_exporter.model.kinds import family_of, is_judged
from mxnet_exporter.model.window import VALIDATION

RATIO, LEAST_SHARE = 10, 0.01
LASTING, LAYER, ONE_IN_TEN, RARE = "an operator", "a layer", "one step in ten", "a rare spike"
WHOLE_STEP, ONE_GPU = "the whole step, 2x", "one GPU"


class Fault(NamedTuple):
    kind: str
    operator: Optional[str] = None  # or all of them
    layer: Optional[str] = None
    device: Optional[str] = None
    every: int = 1  # steps
    ratio: float = RATIO

    @property
    def slows_all(self):
        return self.kind == WHOLE_STEP


class Site(NamedTuple):
    operator: str
    device: str
    layer: Optional[str]
    seconds: float


def sites_in(player):
    """By number, with the names that the page's table of layers has, once the player has run for a while."""
    maker, seconds = player.follower._maker, Counter()
    warm_up = sum(turn.calls for turn in player.recording.turns[: player.warm_up])
    for site, own in islice(zip(array("H", player.recording.sites), player.own), warm_up, None):
        seconds[site] += own
    phases, found = maker._phases, {}
    for number, total in seconds.items():
        site = phases.sites.by_number.get(number)
        operator, device = maker._calls.gains.name_of(maker.tables.sites[number].operator)
        is_training = not site or phases.phase_of(site.kind) != VALIDATION
        found[number] = Site(operator, device, phases.periods.layers.get(number), total * is_training)
    return found


def faults_for(player, sites):
    """One for each operator, and each of its layers, that takes 1% of a step on a device."""
    snapshot, turns = player.follower.run.snapshot, player.recording.turns
    profile = profile_of_snapshot(snapshot)
    busy = (
        sum(one.total_seconds for one in (*profile.phases, *profile.models) if getattr(one, "phase", "") != VALIDATION)
        / player.now
    )
    least = LEAST_SHARE * busy * sum(turn.spans[-1][2] for turn in turns[player.warm_up :]) / 1e6
    seconds, faults = defaultdict(float), {}
    for site in sites.values():
        for layer in {None, site.layer}:
            seconds[site.operator, layer, site.device] += site.seconds
    for (name, layer, _), total in seconds.items():
        if total >= least and is_judged(name) and layer:
            faults[Fault(LAYER, name, layer)] = None
        elif total >= least and is_judged(name):
            faults.update(dict.fromkeys([Fault(LASTING, name), Fault(ONE_IN_TEN, name, every=10)]))
            faults.update(dict.fromkeys(Fault(RARE, name, every=every) for every in (211, 307, 401) if name == "RNN"))
    gpus = sorted({site.device for site in sites.values() if site.device.startswith("gpu")})
    whole = [Fault(WHOLE_STEP, ratio=2)] * (not snapshot.latest.serving)
    return [*sorted(faults, key=str), *whole, *(Fault(ONE_GPU, device=device) for device in gpus[1:])]


def slowed_by(fault, sites):
    return {
        number: site
        for number, site in sites.items()
        if all(wanted in (None, own) for wanted, own in zip((fault.operator, fault.device, fault.layer), site))
    }


def is_about(fault, anomaly, sites):
    """Whether a verdict names this fault: its operator and one of its layers, if it has any; or else its device."""
    if not fault.operator:
        return not anomaly.operator and fault.device in (None, anomaly.device)
    layers = {site.layer for site in slowed_by(fault, sites).values()}
    return family_of(anomaly.operator or "") == family_of(fault.operator) and (
        None in layers or anomaly.layer in layers
    )
