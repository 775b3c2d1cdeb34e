"""Scores the detector on the corpus: detection.py [--half tuning|held-out] [JOB...]

Each recording is played as it is, and then once with each fault of faults.py, which begins in the second minute.
"""

import argparse
import logging
import random
from collections import Counter, defaultdict
from multiprocessing import Pool
from statistics import median

import corpus
from faults import LASTING, LAYER, ONE_IN_TEN, RARE, faults_for, is_about, sites_in, slowed_by
from mxnet_exporter.analysis.detect import numbers
from mxnet_exporter.log import logger
from replay import Player, in_a_fork, library

FALSE, SECOND, ECHOES, MISSES = "false verdicts", "second verdicts", "echoes", "misses"
ONSET, AFTERMATH = 60, 45  # seconds. The second is for any other verdict, once the fault is named.


def standing_in(snapshot):
    """A larger input is information."""
    return {(one.pattern, one.operator): one for one in snapshot.detection.standing if one.pattern != "larger_input"}


def healthy(player, seconds):
    """An echo is a verdict on spikes that comes only once a lap has repeated the recording's real ones."""
    lap, found = sum(turn.spans[-1][2] for turn in player.recording.turns) / 1e6, {}
    while player.now < seconds:
        for key, anomaly in standing_in(player.play()).items():
            found.setdefault(
                key, (ECHOES if key[0] == "intermittent" and player.now > lap + 2 else FALSE, anomaly.text)
            )
    return found


def planted(player, fault, sites, onset, known):
    """Gives the seconds until it was named, or None; and all verdicts but those that are `known` to come without it."""
    while player.now < onset:
        player.play()
    player.plant(fault, slowed_by(fault, sites))
    began, delay, seen, was_listed = player.now, None, {}, False
    end = began + (60 if fault.kind in (LASTING, LAYER) else 300)
    while player.now < end or (fault.kind == RARE and len(player.faulty_marks) < 4):
        snapshot = player.play()
        was_listed |= any(one.step in player.faulty_steps(1) for one in snapshot.detection.recent)
        for key, anomaly in standing_in(snapshot).items():
            is_named = is_about(fault, anomaly, sites) and is_in_time(fault, anomaly, player, was_listed)
            if is_named and delay is None:
                delay, end = player.now - began, player.now + AFTERMATH
            if is_named or key not in known:
                seen.setdefault(key, anomaly)
    return delay, [f"{one.pattern}: {one.text}" for one in seen.values()]


def is_in_time(fault, anomaly, player, was_listed):
    """A verdict on spikes must begin with a planted one."""
    if fault.kind in (RARE, ONE_IN_TEN):
        first = player.faulty_steps(3 if fault.kind == RARE else None)
        return anomaly.step in first and (was_listed or fault.kind != RARE)
    return fault.kind not in (LASTING, LAYER) or anomaly.pattern == "lasting"


def score(name, most_of_a_kind=None, healthy_seconds=600):
    """Gives, for each kind of fault, the seconds until each was named, or None; and the verdicts that were wrong."""
    library()
    return in_a_fork(_score, name, most_of_a_kind, healthy_seconds)


def _score(name, most_of_a_kind, healthy_seconds):
    logger.setLevel(logging.ERROR)
    player, dice = Player(corpus.load(name)), random.Random(name)
    results, tried, known = defaultdict(list), Counter(), healthy(player, ONSET)
    known = {**in_a_fork(healthy, player, healthy_seconds), **known}
    for kind, text in known.values():
        results[kind].append(f"{name}: {text}")
    sites = sites_in(player)
    faults = faults_for(player, sites) if most_of_a_kind != 0 else []
    for fault in dice.sample(faults, len(faults)):
        tried[fault.kind] += 1
        if not most_of_a_kind or tried[fault.kind] <= most_of_a_kind:
            delay, verdicts = in_a_fork(planted, player, fault, sites, ONSET + dice.uniform(0, 10), known)
            results[fault.kind].append(delay)
            if delay is None or len(verdicts) > 1:
                results[MISSES if delay is None else SECOND].append(f"{name}: {tuple(fault)} gave {verdicts}")
    return results


def row(title, parts, kinds):
    cells = []
    for kind in kinds:
        delays = [delay for part in parts for delay in part[kind]]
        named = [delay for delay in delays if delay is not None]
        times = f", {median(named):.0f} s, at most {max(named):.0f}" if named else ""
        cells.append(f"{len(named)}/{len(delays)}" * bool(delays) + times)
    wrong = (str(sum(len(part[kind]) for part in parts)) for kind in (SECOND, FALSE, ECHOES))
    return f"| {' | '.join([title, *cells, *wrong])} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=corpus.JOBS)
    parser.add_argument("--half", choices=("tuning", "held-out"), default="held-out")
    parser.add_argument("--most", type=int, help="faults of each kind in a recording")
    parser.add_argument("--healthy", type=float, default=600, help="seconds of each recording with no fault")
    parser.add_argument("--overloaded", action="store_true", help="play the recordings of an overloaded machine")
    parser.add_argument("--set", action="append", default=[], help="NAME=VALUE of numbers.py, to take a rule out")
    parser.add_argument("--unclocked", action="store_true", help="take no stall off any call")
    parser.add_argument("--verbose", action="store_true")
    given = parser.parse_args()
    vars(numbers).update((name, float(value)) for name, value in (one.split("=") for one in given.set))
    Player.has_stalls = not given.unclocked
    recordings = (corpus.overloaded_names if given.overloaded else corpus.names)(given.half)
    names = [name for name in recordings if name.split(".")[0] in given.jobs]
    with Pool() as pool:
        parts = pool.starmap(score, [(name, given.most, given.healthy) for name in names], chunksize=1)
    notes = (FALSE, SECOND, ECHOES, MISSES)
    kinds = sorted({kind for part in parts for kind in part} - set(notes))
    print(f"| {' | '.join(['recording', *kinds, SECOND, FALSE, ECHOES])} |")
    print(*(row(name, [part], kinds) for name, part in zip(names, parts)), row("all", parts, kinds), sep="\n")
    for kind in notes if given.verbose else notes[:1]:
        print(*(f"{kind}: {line}" for part in parts for line in part[kind]), sep="\n")
