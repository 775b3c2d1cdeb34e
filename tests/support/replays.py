"""Plays what `watch` read of a real program to the reader, with the times that it had then."""

from collections import defaultdict
from typing import NamedTuple

import msgspec

import recordings
from mxnet_exporter.analysis.live.follower import Follower
from mxnet_exporter.analysis.live.profile import profile_of_snapshot

from .scrape import metrics_of


class Moment(NamedTuple):
    run: object
    seconds: float

    @property
    def profile(self):
        return msgspec.json.decode(msgspec.json.encode(profile_of_snapshot(self.run.snapshot)))

    @property
    def metrics(self):
        return metrics_of(self.run)


def moments(name, readings=None):
    """After each reading of a process that is shown."""
    followers = defaultdict(Follower)
    for reading in readings or recordings.load(name).readings:
        follower = followers[reading.status.id]
        follower.add(reading)
        if follower.info:
            follower.info.rank = follower.info.rank or str(len(followers))
            follower.fold(lambda _: None)
            assert not [name for name, health in follower.run.snapshot.sources.items() if health.errors]
            yield Moment(follower.run, reading.time - reading.status.began)


def last_profiles(name):
    return [moment.profile for moment in {moment.run: moment for moment in moments(name)}.values()]


def first_diagnosis(name, is_wanted):
    """At the first moment at which the foremost one is that."""
    for moment in moments(name):
        for diagnosis in filter(is_wanted, moment.profile["diagnoses"][:1]):
            return diagnosis, moment
    raise AssertionError(f"the last diagnoses were {moment.profile['diagnoses']}")
