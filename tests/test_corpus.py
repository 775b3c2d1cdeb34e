"""The detector on recorded runs, with a few of the faults of benchmarks/detection.py."""

from collections import defaultdict
from multiprocessing import Pool

import pytest

import corpus
from detection import FALSE, SECOND, false_verdicts, score
from faults import LASTING, LAYER, ONE_GPU, ONE_IN_TEN, WHOLE_STEP

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group(__name__)]  # one worker makes its fixture


@pytest.fixture(scope="module")
def results():
    names, merged = [*corpus.names("tuning"), *corpus.names("held-out")], defaultdict(list)
    with Pool() as pool:
        for part in pool.starmap(score, [(name, 1, 300) for name in names], chunksize=1):
            for kind, found in part.items():
                merged[kind] += found
    return merged


def test_the_corpus_is_small():
    assert 0 < sum(path.stat().st_size for path in corpus.FOLDER.iterdir()) < 15e6


def test_healthy_runs_get_no_verdict(results):
    assert results[FALSE] == []


@pytest.mark.parametrize("half", ["tuning", "held-out"])
def test_an_overloaded_machine_gives_no_verdict(half):
    with Pool() as pool:
        found = pool.starmap(false_verdicts, [(name, 3) for name in corpus.overloaded_names(half)], chunksize=1)
    assert found == [[]] * 8


def test_a_fault_gets_one_verdict(results):
    assert len(results[SECOND]) <= 1, results[SECOND]


@pytest.mark.parametrize(
    ("kind", "least_share", "median_seconds"),
    [(LASTING, 0.9, 40), (LAYER, 0.9, 40), (ONE_IN_TEN, 0.5, 150), (WHOLE_STEP, 0.9, 90), (ONE_GPU, 1, 60)],
)
def test_faults_are_named_in_time(results, kind, least_share, median_seconds):
    delays = sorted(delay for delay in results[kind] if delay is not None)
    assert len(delays) >= least_share * len(results[kind]), results["misses"]
    assert delays[len(delays) // 2] <= median_seconds
