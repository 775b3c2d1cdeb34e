"""The detector on recorded runs, with a few of the faults of benchmarks/detection.py."""

from collections import defaultdict
from multiprocessing import Pool

import pytest

import corpus
from detection import FALSE, MISSES, SECOND, score
from faults import LASTING, LAYER, ONE_GPU, ONE_IN_TEN, RARE, WHOLE_STEP

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group(__name__)]  # one worker makes its fixtures


def scores(names):
    merged = defaultdict(list)
    with Pool() as pool:
        for part in pool.starmap(score, [(name, 1, 200) for name in names], chunksize=1):
            for kind, found in part.items():
                merged[kind] += found
    return merged


@pytest.fixture(scope="module")
def results():
    return scores(corpus.names("held-out"))


def test_the_corpus_is_small():
    assert 0 < sum(path.stat().st_size for path in corpus.FOLDER.iterdir()) < 15e6


def test_healthy_runs_get_no_verdict(results):
    assert results[FALSE] == []


def test_a_fault_gets_one_verdict(results):
    assert len(results[SECOND]) <= 1, results[SECOND]


@pytest.mark.parametrize(
    ("kind", "least_share", "most_seconds"),
    [(LASTING, 1, 12.5), (LAYER, 1, 12.5), (ONE_IN_TEN, 0.9, 60), (RARE, 1, 60), (WHOLE_STEP, 1, 90), (ONE_GPU, 1, 60)],
)
def test_faults_are_named_in_time(results, kind, least_share, most_seconds):
    delays = [delay for delay in results[kind] if delay is not None]
    assert len(delays) >= least_share * len(results[kind]), results[MISSES]
    assert max(delays) <= most_seconds


def test_an_overloaded_machine_gives_no_verdict_and_hides_few_faults():
    results = scores(corpus.overloaded_names("held-out"))
    delays = [delay for kind in (LASTING, LAYER, ONE_IN_TEN, RARE) for delay in results[kind]]
    assert results[FALSE] == [] and delays.count(None) <= 0.15 * len(delays), results[MISSES]
