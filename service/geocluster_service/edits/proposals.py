"""Applying a group of edits, of which each succeeds or fails alone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from geocluster_core.errors import IndexFileError, InputError
from geocluster_core.index import Index
from geocluster_service.edits.changes import Change, apply, change_of
from geocluster_service.edits.entries import Entry, joinable
from geocluster_service.folder import Version
from geocluster_service.problems import RefusalError


class Proposal(NamedTuple):
    change: Change
    # It is refused unless there are shapes with the ids that it deletes or patches.
    must_exist: bool = False
    # The job of the version that it was read for, if that may not be the one that takes it.
    read_for: str | None = None


class Applied(NamedTuple):
    edited: Index
    entries: list[Entry]
    # For each proposal: how many edits were applied up to and including it, or why it is refused.
    outcomes: list[int | InputError]
    # How many shapes the applied ones name.
    size: int


def apply_each(index: Index, version: Version, proposals: Sequence[Proposal], now: float, max_pieces: int) -> Applied:
    """Neighbours are applied together where they can be."""
    outcomes: list[int | InputError] = [0] * len(proposals)
    entries, waiting = list[Entry](), list(joinable([proposal.change for proposal in proposals]))[::-1]
    count = size = 0
    while waiting:
        run = waiting.pop()
        try:
            changes = [_as_replayed(proposals[place], version) for place in run]
            _check_present(index, (proposals[place] for place in run))
            index = apply(index, changes, now, max_pieces)
        except IndexFileError:
            raise
        except InputError as error:
            # Halving finds the culprit without applying each of the others alone.
            outcomes[run[0]] = error
            waiting += [run[len(run) // 2 :], run[: len(run) // 2]] if run[1:] else []
            continue
        entries.append(Entry(version.job, version.info.crs, now, [change.edit for change in changes]))
        size += sum(change.size for change in changes)
        for place in run:
            outcomes[place] = count = count + 1
    return Applied(index, entries, outcomes, size)


def _as_replayed(proposal: Proposal, version: Version) -> Change:
    """Which of a table's columns are coordinates depends on the version."""
    if proposal.change.edit.is_arrow and proposal.read_for not in (None, version.job):
        return change_of(proposal.change.edit, version.info)
    return proposal.change


def _check_present(index: Index, proposals: Iterator[Proposal]) -> None:
    changes = (proposal.change for proposal in proposals if proposal.must_exist)
    if ids := [id_ for change in changes for id_ in (*change.delete, *change.patch)]:
        for place in np.flatnonzero(~index.has(ids))[:1]:
            raise unknown_shape(ids[place])


def unknown_shape(id_: str | int) -> RefusalError:
    return RefusalError("unknown_shape", f"no shape has the id {id_!r:.80}")
