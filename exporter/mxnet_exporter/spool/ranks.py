"""Gives each process on a tape its rank. No two that live at the same time share one."""

from __future__ import annotations

from itertools import chain, count
from typing import Sequence

from ..log import logger
from .spooled_run import SpooledRun
from .tape_run import TapeRun


def assign_ranks(runs: Sequence[SpooledRun]) -> None:
    """They come in the order of their starts."""
    for spooled in runs:
        info = spooled.info
        if not (info and isinstance(spooled, TapeRun)):
            continue
        if not info.rank:
            info.rank = _free_rank(spooled, runs, spooled.status.options.rank or spooled.status.rank)
        if info.rank_may_change and spooled.status.kvstore_rank is not None:
            _take_kvstores_rank(spooled, runs, str(spooled.status.kvstore_rank))


def _holders(spooled: SpooledRun, runs: Sequence[SpooledRun]) -> dict[str, SpooledRun]:
    def overlaps(other: SpooledRun) -> bool:
        return not (other.ended_by(spooled.started) if isinstance(other, TapeRun) else other.has_ended())

    return {one.info.rank: one for one in runs if one is not spooled and one.info and one.info.rank and overlaps(one)}


def _free_rank(spooled: SpooledRun, runs: Sequence[SpooledRun], wanted: str | None) -> str:
    taken, others = _holders(spooled, runs), (f"{wanted}.{number}" if wanted else str(number) for number in count(1))
    rank = next(rank for rank in chain([wanted or "0"], others) if rank not in taken)
    if wanted and rank != wanted:
        logger.warning("rank %s is taken in this spool, so another process is rank %s", wanted, rank)
    return rank


def _take_kvstores_rank(spooled: TapeRun, runs: Sequence[SpooledRun], wanted: str) -> None:
    """A peer that has it from its launcher gets ours, until it learns its own."""
    info, holder = spooled.info, _holders(spooled, runs).get(wanted)
    if info and info.rank != wanted:
        if holder and holder.info and holder.info.rank_may_change:
            holder.info.rank, holder.info.former_rank = info.rank, holder.info.former_rank or wanted
        info.former_rank, info.rank = info.former_rank or info.rank, _free_rank(spooled, runs, wanted)
    if info:
        info.rank_may_change, info.former_rank = False, None if info.former_rank == info.rank else info.former_rank
