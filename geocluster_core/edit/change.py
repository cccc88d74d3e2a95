"""An edit as callers give it, checked against the revision that it is for."""

import time
from typing import Any, NamedTuple

import numpy as np

from geocluster_core.edit.arguments import listed_ids, listed_patches, listed_records
from geocluster_core.errors import InputError
from geocluster_core.io import with_labels_of
from geocluster_core.query.places import placed_for
from geocluster_core.query.plan import check_metric
from geocluster_core.runtime.arrays import Floats
from geocluster_core.shapes import checks
from geocluster_core.shapes.labels import Id, Properties
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_core.sorts import are_geometries
from geocluster_core.storage.contents import Contents


class Change(NamedTuple):
    """No id is in two of its parts."""

    put: ShapeSet | None
    put_ids: list[Id]
    delete: list[Id]
    patch: dict[Id, dict[str, Any]]
    # For each shape that is put and then each that is patched: when it expires, or NaN. Empty if all are NaN.
    expiries: Floats
    next_id: int | None


def checked_change(contents: Contents, put: Any, delete: Any, patch: Any, ttl: Any, now: float | None) -> Change:
    shapes = None if put is None else _shapes(contents, put)
    put_ids, next_id = _put_ids(shapes, contents.next_id) if shapes else ([], contents.next_id)
    deleted, patches = listed_ids(delete, "delete"), _patches(patch)
    if bool(put_ids) + bool(deleted) + bool(patches) > 1:
        _refuse_overlap(put_ids, deleted, list(patches))
    return Change(shapes or None, put_ids, deleted, patches, _expiries(ttl, now, len(put_ids) + len(patches)), next_id)


def _shapes(contents: Contents, put: Any) -> ShapeSet:
    """In the index's coordinates."""
    report = contents.report
    given = put if isinstance(put, ShapeSet) or are_geometries(put) else listed_records(put)
    shapes = placed_for(report, given, None, lambda: contents.info)
    check_metric(report.metric, report.on_earth, shapes.families)
    return with_labels_of(put, shapes)


def _put_ids(shapes: ShapeSet, next_id: int | None) -> tuple[list[Id], int | None]:
    """An index goes by numbers until it is given an id that is text."""
    given: list[Any] = shapes.ids or [None] * len(shapes)
    named = [id_ for id_ in given if id_ is not None] if None in given else given
    if next_id is not None and named:
        try:
            next_id = max(next_id, max(named) + 1)
        except TypeError:
            next_id = None
    if len(named) == len(given):
        return given, next_id
    if next_id is None:
        raise InputError("it needs an id, by which later edits can name it", given.index(None))
    numbers = iter(range(next_id, next_id := next_id + given.count(None)))
    return [next(numbers) if id_ is None else id_ for id_ in given], next_id


def _patches(patch: Any) -> dict[Id, dict[str, Any]]:
    patches = {}
    for place, (id_, given) in enumerate(listed_patches(patch)):
        try:
            patches[id_] = {name: column.values[0] for name, column in Properties.of_records([given]).columns.items()}
        except InputError as error:
            raise InputError(error.cause, place, "patch") from None
    return patches


def _refuse_overlap(put: list[Id], delete: list[Id], patch: list[Id]) -> None:
    """Their order would decide the outcome."""
    named = set(put)
    for subject, ids in (("delete", delete), ("patch", patch)):
        for place, id_ in enumerate(() if named.isdisjoint(ids) else ids):
            if id_ in named:
                raise InputError(f"the id {id_!r:.60} is in another part of this edit too", place, subject)
        named.update(ids)


def _expiries(ttl: Any, now: float | None, shapes: int) -> Floats:
    if ttl is None:
        return np.empty(0)
    seconds = checks.one_each(ttl, (shapes,), "ttl")
    if (seconds <= 0).any() or (np.ndim(ttl) == 0 and np.isnan(seconds).any()):
        raise InputError("ttl must be a positive number of seconds")
    return seconds + (time.time() if now is None else now)
