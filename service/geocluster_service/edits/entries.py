"""Entries, which are what a log's records hold: edits that were applied together."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from geocluster_core.errors import IndexFileError, InputError
from geocluster_core.index import Index
from geocluster_core.shapes.labels import Id
from geocluster_service.edits.changes import Change, Edit, apply, change_of
from geocluster_service.logs import log


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """Each edit in it is a revision."""

    # The job of the version that took them, and its CRS.
    job: str
    crs: str | None
    # When, in seconds since 1970. A `ttl` counts from here.
    time: float
    edits: list[Edit]


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(list[Entry]).decode


def joinable(changes: Sequence[Change]) -> Iterator[list[int]]:
    """The places of runs of changes that name different ids, and so give the same shapes together as in turn."""
    run, named = list[int](), set[Id]()
    for place, change in enumerate(changes):
        ids = change.ids() if len(changes) > 1 else None
        if run and (ids is None or not named.isdisjoint(ids)):
            yield run
            run, named = [], set()
        if ids is None:
            yield [place]
        else:
            run.append(place)
            named.update(ids)
    if run:
        yield run


def replayed(index: Index, entry: Entry, job: str) -> tuple[Index, int]:
    """Also gives the number of shapes that it names. `job` is that of the index's version."""
    if entry.job != job:
        return _carried(index, entry)
    try:
        changes = [change_of(edit, index.contents.report) for edit in entry.edits]
        return apply(index, changes, entry.time), sum(change.size for change in changes)
    except InputError as error:
        raise IndexFileError(f"an edit in the log cannot be applied: {error}") from None


def _carried(index: Index, entry: Entry) -> tuple[Index, int]:
    """Edits that an earlier version took, while this one was being built. What does not fit this one is left out."""
    info, changes = index.contents.report, list[Change]()
    for edit in entry.edits:
        try:
            crs = entry.crs if entry.crs != info.crs else None
            change = change_of(replace(edit, crs=edit.crs or crs) if edit.is_arrow else edit, info)
            changes.append(change if edit.is_arrow else change._replace(crs=change.crs or crs))
        except InputError as error:
            _warn(error)
    size = sum(change.size for change in changes)
    with suppress(InputError):
        return apply(index, changes, entry.time) if changes else index, size
    for change in changes:
        present = zip(change.patch.items(), index.has(list(change.patch)), strict=True)
        change = change._replace(patch={id_: properties for (id_, properties), has in present if has})
        try:
            index = apply(index, [change], entry.time)
        except InputError as error:
            _warn(error)
            index = apply(index, [change._replace(put=[])], entry.time)
    return index, size


def _warn(error: InputError) -> None:
    log.warning("shapes that were put during a build do not fit its version", extra={"error": str(error)})
