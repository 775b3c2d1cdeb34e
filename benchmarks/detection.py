"""Scores the detector on the corpus: detection.py [--half tuning|held-out] [JOB...]

Each recording is played for ten minutes as it is, and then once with each fault of faults.py, which begins in the
second minute.
With --overloaded it plays the recordings of an overloaded machine, and those without a fault from 12 places each.
"""

import argparse
import random
from collections import Counter, defaultdict
from multiprocessing import Pool
from statistics import median

import corpus
from faults import LASTING, LAYER, RARE, faults_for, is_about
from replay import WARM_UP, replay

HEALTHY_SECONDS = 600
FALSE, SECOND, ECHOES = "false verdicts", "second verdicts", "echoes"


def false_verdicts(name, starts, seconds=HEALTHY_SECONDS):
    """The recording is begun at `starts` places, so that other steps are traced."""
    recording, found = corpus.load(name), []
    first, rest = recording.steps[:WARM_UP], recording.steps[WARM_UP:]
    for cut in (start * len(rest) // starts for start in range(starts)):
        recording.steps = first + rest[cut:] + rest[:cut]
        verdicts = replay(recording, None, 0, seconds).verdicts
        found += (f"{name} from step {cut}: {verdict}" for verdict in verdicts.items())
    return found


def score(name, most_of_a_kind=None, healthy_seconds=HEALTHY_SECONDS):
    """Gives, for each kind of fault, the seconds until each was named, or None; and the verdicts that were wrong."""
    recording, dice, results, tried = corpus.load(name), random.Random(name), defaultdict(list), Counter()
    healthy = replay(recording, None, 0, healthy_seconds)
    results[FALSE] += (f"{name}: {verdict}" for verdict in healthy.verdicts.items())
    results[ECHOES] += (f"{name}: {key}" for key in healthy.echoes)
    faults = faults_for(recording)
    for fault in dice.sample(faults, len(faults)):
        tried[fault.kind] += 1
        if most_of_a_kind and tried[fault.kind] > most_of_a_kind:
            continue
        limit = 120 if fault.kind in (LASTING, LAYER) else 300
        outcome = replay(recording, fault, dice.uniform(60, 120), limit, healthy.echoes)
        named = [found for key, found in outcome.verdicts.items() if is_about(fault, *key) and found[0] >= 0]
        if fault.kind == RARE:  # counted from the first, and standing by the third
            named = [found for found in named if found[1] <= 3 and outcome.first_counted_after <= 1]
        results[fault.kind].append(named[0][0] if named else None)
        others = outcome.verdicts.keys() - healthy.verdicts.keys()
        if len(others) > 1 or any(not is_about(fault, *key) for key in others):
            results[SECOND].append(f"{name}: {tuple(fault)} gave {outcome.verdicts}")
        elif not named:
            results["misses"].append(f"{name}: {tuple(fault)}, with {outcome.traced_share:.1%} traced")
    return results


def row(title, parts, kinds):
    cells = []
    for kind in kinds:
        delays = [delay for part in parts for delay in part[kind]]
        named = [delay for delay in delays if delay is not None]
        cells.append(f"{len(named)}/{len(delays)}" * bool(delays) + (f", {median(named):.0f} s" if named else ""))
    wrong = (str(sum(len(part[kind]) for part in parts)) for kind in (SECOND, FALSE, ECHOES))
    return f"| {' | '.join([title, *cells, *wrong])} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=corpus.JOBS)
    parser.add_argument("--half", choices=("tuning", "held-out"), default="held-out")
    parser.add_argument("--most", type=int, help="faults of each kind in a recording")
    parser.add_argument("--verbose", action="store_true")
    parser.add_argument("--overloaded", action="store_true")
    given = parser.parse_args()
    recordings = (corpus.overloaded_names if given.overloaded else corpus.names)(given.half)
    names = [name for name in recordings if name.split(".")[0] in given.jobs]
    with Pool() as pool:
        parts = pool.starmap(score, [(name, given.most) for name in names], chunksize=1)
        if given.overloaded:
            for part, found in zip(parts, pool.starmap(false_verdicts, [(name, 12) for name in names])):
                part[FALSE] = found
    notes = (FALSE, SECOND, ECHOES, "misses")
    kinds = sorted({kind for part in parts for kind in part} - set(notes))
    print(f"| {' | '.join(['recording', *kinds, SECOND, FALSE, ECHOES])} |")
    print(*(row(name, [part], kinds) for name, part in zip(names, parts)), row("all", parts, kinds), sep="\n")
    for kind in notes if given.verbose else notes[:1]:
        print(*(f"{kind}: {line}" for part in parts for line in part[kind]), sep="\n")
