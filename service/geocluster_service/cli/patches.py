"""The file of `geocluster edit --patch`."""

from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from geocluster_core.edit.arguments import listed_ids
from geocluster_core.errors import InputError
from geocluster_core.io import read_shapes
from geocluster_core.io.compressed import unpacked
from geocluster_core.io.documents import read_document
from geocluster_core.io.options import GZIP, JSON_FORMATS, ReadOptions, format_of
from geocluster_core.shapes.labels import Id

MEMBERS = {"id", "properties"}


def read_patches(path: Path, format: str | None, reading: ReadOptions) -> dict[Id, Any]:
    """From patches as HTTP takes them, or from the ids and properties of any file of shapes."""
    items = _bare_patches(path, format_of(path, format))
    if items is None:
        shapes = read_shapes(path, format, **asdict(reading))
        if len(shapes) and shapes.ids is None:
            raise InputError(f"the shapes in {path.name} have no ids to patch by; `id_column` names their column")
        return dict(zip(listed_ids(shapes.ids, "patch"), shapes.properties.records(), strict=True))
    patches: dict[Id, Any] = {}
    for place, item in enumerate(items):
        if not _is_patch(item):
            raise InputError('a patch has "id" and "properties", and nothing else', place, "patch")
    for place, id_ in enumerate(listed_ids([item["id"] for item in items], "patch")):
        if id_ in patches:
            raise InputError(f"duplicate id {id_!r:.60}", place, "patch")
        patches[id_] = items[place]["properties"]
    return patches


def _bare_patches(path: Path, format: str) -> list[Any] | None:
    """None if the file is of another sort."""
    if format.removesuffix(GZIP) not in JSON_FORMATS:
        return None
    path.stat()  # A missing file is the same error in every format.
    with unpacked(path, format) as (plain, format):
        items = read_document(plain, format, None).items
    return items if items and _is_patch(items[0]) else None


def _is_patch(item: Any) -> bool:
    return isinstance(item, dict) and item.keys() == MEMBERS
