"""A version with its edits: following its log, and adding to it.

The log is in *segments*, each named for the revision that it starts from. A *checkpoint* holds all the edits up to
the start of a segment, so that the earlier ones can go.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np

from geocluster_core.errors import IndexFileError, InputError
from geocluster_core.index import Index
from geocluster_core.shapes.table import MAX_PIECES
from geocluster_core.storage import index_file
from geocluster_core.storage.contents import Contents
from geocluster_service.edits import entries, log
from geocluster_service.edits.changes import Edit, change_of
from geocluster_service.edits.entries import Entry
from geocluster_service.edits.log import End, OutOfStepError
from geocluster_service.edits.proposals import Proposal, apply_each
from geocluster_service.folder import Pointer, Version
from geocluster_service.problems import RefusalError
from geocluster_service.store import Store


class Limits(NamedTuple):
    pieces: int = MAX_PIECES
    log_bytes: float = float("inf")


class Journal:
    """For one thread at a time. If a method raises, `index` and `revision` still go together."""

    def __init__(self, store: Store, name: str, version: Version, build: Contents, index: Index) -> None:
        """`index` is at the version's checkpoint, and `build` is what its index file holds."""
        self.name, self.version, self.index, self.revision = name, version, index, version.checkpoint
        # How many shapes the edits have named, and when others took those that this has followed.
        self.changed, self.followed = 0, list[float]()
        # For each segment: the CPU seconds that applying it took here.
        self._seconds = defaultdict[int, float](float)
        self._store, self._build, self._segment, self._end = store, build, version.checkpoint, End()
        self._awaited: dict[str, End] = {}
        self._warm: set[object] | None = None

    @classmethod
    def open(cls, store: Store, name: str, device: str = "auto", threads: int | None = None) -> Self:
        """The current version of `name`, with every edit so far."""
        while True:
            version = store.pointer(name).current
            try:
                build = index_file.load(store.path(name, version))
                journal = cls(
                    store, name, version, build, Index(_checkpoint(store, name, version, build), device, threads)
                )
                journal.catch_up()
                journal.followed.clear()
                # A checkpoint of a later index file can have the same name.
                if store.pointer(name).current.has_base_of(version):
                    return journal
            except (OSError, OutOfStepError, IndexFileError) as error:
                # A later checkpoint or version may have taken the file's place just now.
                if store.pointer(name).current != version:
                    continue
                if isinstance(error, IndexFileError):
                    raise
                if isinstance(error, OSError):
                    raise IndexFileError(
                        f"cannot load {Path(error.filename or name).name}: {error.strerror}"
                    ) from error
                raise IndexFileError(f"part of the log of index {name!r} is missing or damaged") from None

    def warm(self) -> None:
        """Load the index's kernels. From now on, each revision is made ready before it is given out."""
        self._warm = set()
        self._ready(self.index)

    def may_be_behind(self) -> bool:
        """Quick, and false for an index that has never been edited."""
        return self.revision > 0 or bool(self._store.segments(self.name, self.version.job))

    def replay_seconds(self, checkpoint: int) -> float:
        """About how long the edits since a checkpoint would take a restart. Any thread may ask."""
        for segment in [segment for segment in self._seconds.copy() if segment < checkpoint]:
            del self._seconds[segment]
        return sum(self._seconds.copy().values())

    def catch_up(self) -> None:
        with self._store.reading_edits(self.name):
            unread = self._unread()
        self._follow(*unread)

    def index_at(self, revision: int) -> Index | None:
        """An earlier revision, on the CPU, if it is not before the last checkpoint."""
        version = self._store.pointer(self.name).current
        if not (version.has_base_of(self.version) and version.checkpoint <= revision <= self.revision):
            return None
        with suppress(FileNotFoundError, OutOfStepError):
            index = Index(_checkpoint(self._store, self.name, version, self._build), "cpu")
            earlier = type(self)(self._store, self.name, version, self._build, index)
            with self._store.reading_edits(self.name):
                unread = earlier._unread()[0]
            left = revision - version.checkpoint
            for _, entry in unread:
                if edits := entry.edits[:left]:
                    index = entries.replayed(index, msgspec.structs.replace(entry, edits=edits), version.job)[0]
                    left -= len(edits)
            return None if left else index
        return None

    def commit(self, proposals: Sequence[Proposal], limits: Limits) -> list[int | InputError]:
        """Apply and sync what is valid. Gives each one's revision, or why it is refused. An error refuses them all."""
        with self._store.editing(self.name):
            pointer = self._in_step()
            backlog = self._store.backlog(self.name, pointer)
            if backlog > limits.log_bytes:
                raise RefusalError(
                    "overloaded", f"{backlog:,} bytes of edits await a build or a checkpoint (max_log_bytes)"
                )
            return self._commit(proposals, limits, pointer.awaited)

    def expire(self) -> int:
        """Delete the shapes that are due, as one edit, and count them. A new version expires its own."""
        with self._store.editing(self.name):
            self._in_step()
            if ids := self.index.expired():
                change = change_of(Edit(msgspec.json.encode({"delete": ids})), self.version.info)
                self._commit([Proposal(change)], Limits(), ())
            return len(ids)

    def start_segment(self) -> tuple[Index, int]:
        """Gives the index and the revision that it starts from, for a checkpoint."""
        with self._store.editing(self.name):
            self._in_step()
            if self._segment != self.revision:
                log.cut(self._log_path(self._segment), self._end)
                log.cut(self._log_path(self.revision), End())
                self._segment, self._end = self.revision, End()
        return self.index, self.revision

    def _log_path(self, segment: int) -> Path:
        return self._store.log_path(self.name, self.version.job, segment)

    def _in_step(self) -> Pointer:
        """Before a write. Damage is left for the next load to report."""
        try:
            pointer = self._store.pointer(self.name)
            if pointer.current.job != self.version.job:
                raise OutOfStepError
            self._follow(*self._unread())
        except IndexFileError as error:
            raise OutOfStepError from error
        log.confirm(self._log_path(self._segment), self._end)
        return pointer

    def _unread(self) -> tuple[list[tuple[int, Entry]], int, End]:
        """Each new entry with its segment, and where they end."""
        unread, segment, end, revision = list[tuple[int, Entry]](), self._segment, self._end, self.revision
        present = [first for first in self._store.segments(self.name, self.version.job) if first >= segment]
        if revision and not present:
            raise OutOfStepError
        for first in present:
            if first != segment:
                if first != revision:
                    raise OutOfStepError
                segment, end = first, End()
            payloads, end = log.read(self._log_path(segment), end)
            for entry in (entry for payload in payloads for entry in entries.decode(payload)):
                unread.append((segment, entry))
                revision += len(entry.edits)
        return unread, segment, end

    def _follow(self, unread: list[tuple[int, Entry]], segment: int, end: End) -> None:
        index = self.index
        for first, entry in unread:
            started = time.thread_time()
            index, size = entries.replayed(index, entry, self.version.job)
            self._seconds[first] += time.thread_time() - started
            self.changed += size
        if unread:
            self._ready(index)
            self.index, self.revision = index, self.revision + sum(len(entry.edits) for _, entry in unread)
            self.followed += [entry.time for _, entry in unread]
        self._segment, self._end = segment, end

    def _commit(self, proposals: Sequence[Proposal], limits: Limits, awaited: Sequence[str]) -> list[int | InputError]:
        started, before = time.thread_time(), self.revision
        index, made, outcomes, size = apply_each(self.index, self.version, proposals, time.time(), limits.pieces)
        if made:
            seconds = time.thread_time() - started
            self._ready(index)
            self._write(entries.encode(made), awaited)
            self.index, self.revision = index, before + sum(len(entry.edits) for entry in made)
            self._seconds[self._segment] += seconds
            self.changed += size
        return [before + outcome if isinstance(outcome, int) else outcome for outcome in outcomes]

    def _write(self, payload: bytes, awaited: Sequence[str]) -> None:
        """To the logs of the uploads that are being built, and last to this version's, so that they lack nothing."""
        paths = [*(self._store.log_path(self.name, job, 0) for job in awaited), self._log_path(self._segment)]
        known = (self._awaited.get(job, End()) for job in awaited)
        ends = [*(log.read(path, end)[1] for path, end in zip(paths, known, strict=False)), self._end]
        try:
            *others, self._end = (log.append(path, end, payload) for path, end in zip(paths, ends, strict=True))
        except OSError:
            for path, end in zip(paths, ends, strict=True):
                with suppress(OSError):
                    log.cut(path, end)
            raise
        self._awaited = dict(zip(awaited, others, strict=True))

    def _ready(self, index: Index) -> None:
        """An edit may bring a new sort of shape, whose kernels no query should wait for."""
        if self._warm is None:
            return
        if not (forms := {Index, *(type(tree.pieces) for tree in index.forest.trees)}) <= self._warm:
            index.warm()
            self._warm |= forms
        # This works out what all queries of the revision share. Every index offers the learned search.
        index.prepare(np.empty((0, self.version.info.dimensions)), {"mode": "learned"})


def _checkpoint(store: Store, name: str, version: Version, build: Contents) -> Contents:
    if version.checkpoint == version.base:
        return build
    return index_file.load_edits(store.checkpoint_path(name, version), build)


def current_index(store: Store, name: str, device: str = "auto", threads: int | None = None) -> Index:
    """As a server would answer from it now, even if none is running to delete what has expired."""
    index = Journal.open(store, name, device, threads).index
    return index.edited(delete=due) if (due := index.expired()) else index
