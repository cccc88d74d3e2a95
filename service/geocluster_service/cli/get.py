"""`geocluster get`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from geocluster_core.errors import InputError
from geocluster_service.cli.common import (
    WHERE_HELP,
    families_option,
    models_option,
    name_argument,
    open_index,
    parsed_where,
)

if TYPE_CHECKING:
    from geocluster_core.index import Index
    from geocluster_core.results import Record

# Each page takes a pass over the index, and its records are in memory together.
PAGE_SHAPES = 50_000


@click.command
@name_argument
@click.argument("ids", nargs=-1, metavar="[ID]...", help="If left out, every shape that passes --bbox and --where")
@click.option("--bbox", metavar="LOW,HIGH", help="Only shapes that meet this box, such as 0,0,10,5")
@click.option("--where", metavar="JSON", help=WHERE_HELP)
@models_option
@families_option
def get(
    name: str, ids: tuple[str, ...], bbox: str | None, where: str | None, models: Path, families: str | None
) -> None:
    """Print shapes as JSON Lines of records, which `build` and `edit --put` read."""
    if ids and (bbox or where):
        raise InputError("ids cannot go with --bbox or --where")
    corners, conditions = bbox.split(",") if bbox else None, parsed_where(where)
    index, encoder = open_index(name, models, families), msgspec.json.Encoder()
    for records in [_named(index, ids)] if ids else _pages(index, corners, conditions):
        sys.stdout.buffer.write(encoder.encode_lines(records))
    sys.stdout.buffer.flush()


def _named(index: Index, texts: Sequence[str]) -> list[Record]:
    """Each once, so that they can be put again."""
    from geocluster_service.edits.proposals import unknown_shape
    from geocluster_service.live.endpoint import id_in_path

    ids, records = [id_in_path(index, text) for text in dict.fromkeys(texts)], []
    for id_, record in zip(ids, index.get(ids), strict=True):
        if record is None:
            raise unknown_shape(id_)
        records.append(record)
    return records


def _pages(index: Index, bbox: list[str] | None, where: Any) -> Iterator[list[Record]]:
    page = index.shapes(bbox, where, PAGE_SHAPES)
    yield page.shapes
    while page.next is not None:
        page = index.shapes(bbox, where, PAGE_SHAPES, page.next)
        yield page.shapes
