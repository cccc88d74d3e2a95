"""An edit as it was sent, which is how the log keeps it, and what it asks for."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from geocluster_core.errors import InputError
from geocluster_core.index import Index
from geocluster_core.results import IndexInfo
from geocluster_core.shapes import records
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.features import as_record
from geocluster_core.shapes.labels import Id
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_core.shapes.table import MAX_PIECES
from geocluster_service.http.parameters import decoded

Ttl = Annotated[float, Meta(gt=0, le=1e10, description="Seconds until what is put or patched expires")]
CrsName = Annotated[str, Meta(description="The CRS of the shapes, if it is not the index's")]
PLACE = re.compile(r"(.*) - at `(delete|patch)\[(\d+)\].*", re.DOTALL)


class Edit(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A request's body, and the options of its query string, which override the body's."""

    body: bytes
    is_arrow: bool = False
    ttl: float | None = None
    crs: str | None = None


class Patch(msgspec.Struct, forbid_unknown_fields=True):
    id: Id
    properties: dict[str, Any]


class Document(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The JSON of an edit."""

    put: list[Any] = []
    delete: list[Id] = []
    patch: list[Patch] = []
    ttl: Ttl | None = None
    crs: CrsName | None = None


class _OfRecords(Document, kw_only=True):
    """The usual sort, which is decoded in one step."""

    put: list[records.AnyRecord] = []


_decode_records = msgspec.json.Decoder(_OfRecords).decode


class Change(NamedTuple):
    """An edit whose form has been checked."""

    edit: Edit
    put: list[Any] | ShapeSet
    delete: list[Id]
    patch: dict[Id, dict[str, Any]]
    ttl: float | None
    crs: str | None

    @property
    def size(self) -> int:
        return len(self.put) + len(self.delete) + len(self.patch)

    def ids(self) -> list[Id] | None:
        """Those that it names, if it can be joined with edits that name others."""
        if isinstance(self.put, ShapeSet) or self.crs:
            return None
        ids = [record and record.id for record in self.put]
        return None if None in ids else [*ids, *self.delete, *self.patch]


def change_of(edit: Edit, info: IndexInfo) -> Change:
    if edit.is_arrow:
        # Only those who send Arrow pay for its import.
        from geocluster_service.edits.tables import shapes_of

        return Change(edit, shapes_of(edit.body, info, edit.crs), [], {}, edit.ttl, None)
    document, patch = _document(edit.body), dict[Id, dict[str, Any]]()
    for place, given in enumerate(document.patch):
        if patch.setdefault(given.id, given.properties) is not given.properties:
            raise InputError(f"duplicate id {given.id!r:.60}", place, "patch")
    return Change(edit, document.put, document.delete, patch, edit.ttl or document.ttl, edit.crs or document.crs)


def _leniently(body: bytes) -> Document:
    """Python writes NaN, which JSON forbids. Once it is read, the error can name its row."""
    try:
        return msgspec.convert(json.loads(body), Document)
    except ValueError as error:
        raise error if isinstance(error, msgspec.DecodeError) else msgspec.DecodeError(str(error)) from None


def _document(body: bytes) -> Document:
    with suppress(msgspec.DecodeError, UnicodeError):
        return _decode_records(body)
    try:
        document = decoded(_leniently, body, "the edit")
    except InputError as error:
        if not (place := PLACE.fullmatch(error.cause)):
            raise
        raise InputError(place[1].removeprefix("the edit: "), int(place[3]), place[2]) from None
    document.put = records.parse([as_record(item, row) for row, item in enumerate(document.put)])
    return document


def apply(index: Index, changes: Sequence[Change], now: float, max_pieces: int = MAX_PIECES) -> Index:
    """One change, or several that name different ids."""
    first = changes[0]
    put: Any = first.put if len(changes) == 1 else [record for change in changes for record in change.put]  # type: ignore[union-attr]
    if first.crs and put:
        system = Crs.parse(first.crs)
        put = ShapeSet.from_records(put, system, index.contents.report.edges if system.on_earth else None)
    delete = [id_ for change in changes for id_ in change.delete]
    patch = {id_: properties for change in changes for id_, properties in change.patch.items()}
    ttl: Any = first.ttl
    if any(change.ttl != ttl for change in changes):
        sizes = [len(change.put) for change in changes] + [len(change.patch) for change in changes]
        ttl = np.repeat([change.ttl or math.nan for change in changes] * 2, sizes)
    return index.edited(put or None, delete, patch, ttl, now=now, max_pieces=max_pieces)
