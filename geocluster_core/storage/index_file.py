"""The index file. Each layer has sections for its rows, its ids, its properties and each tree. It holds no code.

A file of *edits* is the same, but for the build's layer, of which it has only the dead rows.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from geocluster_core.errors import IndexFileError, InputError
from geocluster_core.options import BuildOptions
from geocluster_core.results import IndexInfo
from geocluster_core.runtime.arrays import Ints, Named
from geocluster_core.runtime.files import replacing
from geocluster_core.search.forest import MAX_TREES, Forest
from geocluster_core.search.living import NONE_STORED, Living, words_of
from geocluster_core.search.tree import MIXED, ROW, Tree
from geocluster_core.shapes import rims
from geocluster_core.shapes.sources import Sources
from geocluster_core.shapes.stock import NO_EXPIRIES
from geocluster_core.storage import container, format1
from geocluster_core.storage.contents import Contents, Load, load_of, options_of, system_of
from geocluster_core.storage.labels import Ids, PropertyTable
from geocluster_core.storage.layer import Layer
from geocluster_core.storage.soundness import between, check_settings, checked_rims, require, typed
from geocluster_core.storage.trees import TreeRecord, arrays_of, record_of, restore

NONE_DEAD = np.empty(0, np.int32)


class LayerRecord(msgspec.Struct):
    # Its `shapes` counts dead rows too.
    info: IndexInfo
    trees: list[TreeRecord]


class IndexRecord(msgspec.Struct):
    # The report of the build, and its trees if the build's layer is here.
    info: IndexInfo
    unsigned_row: int | None
    trees: list[TreeRecord]
    options: BuildOptions | None = None
    next_id: Annotated[int, msgspec.Meta(ge=0)] | None = None
    has_build: bool = True
    only_edits: bool = False
    # The layers that edits made.
    later: list[LayerRecord] = []


def _with_rows_from(tree: Tree, shift: int) -> Tree:
    if not shift:
        return tree
    branches = tree.branches.copy()
    branches[branches[:, ROW] != MIXED, ROW] += shift
    return tree._replace(pieces=tree.pieces._replace(rows=tree.pieces.rows + shift), branches=branches)


def sections_of(layer: Layer, dead: Ints = NONE_DEAD) -> list[Named]:
    """With its rows counted from 0."""
    ids, holes = layer.ids, rims.shifted(layer.forest.rims, -layer.first)
    ids = ids if isinstance(ids, Ids) else Ids.of(layer.count, ids.at(np.arange(layer.count)).tolist())
    trees = [_with_rows_from(tree, -layer.first) for tree in layer.forest.trees]
    rows = {"dead": dead, **holes._asdict(), "expiries": layer.expiries, **layer.sources.arrays()}
    return [rows, ids.arrays(), layer.table.arrays(), *map(arrays_of, trees, layer.forest.proofs, strict=True)]


def blocks_of(contents: Contents, only_edits: bool = False) -> list[memoryview | bytes]:
    """A file's bytes, which are mostly views of the index's own arrays."""
    report, sections, records = contents.report, list[Named](), list[LayerRecord]()
    for layer in contents.layers:
        dead = np.flatnonzero(~contents.flags_in(layer)).astype(np.int32)
        left_out = only_edits and contents.has_build and not records
        sections += [{"dead": dead}] if left_out else sections_of(layer, dead)
        bounds = contents.system.from_places(layer.places).tolist()
        info = msgspec.structs.replace(report, shapes=layer.count, properties=list(layer.properties), bounds=bounds)
        records.append(LayerRecord(info, list(map(record_of, layer.forest.trees, layer.forest.proofs, strict=True))))
    trees = records.pop(0).trees if contents.has_build else []
    options, next_id, has_build = contents.options, contents.next_id, contents.has_build
    document = IndexRecord(report, contents.unsigned_row, trees, options, next_id, has_build, only_edits, records)
    return container.blocks_of(msgspec.json.encode(document), sections)


def read(data: Ints, source: container.Mapped | None = None, build: Contents | None = None) -> Contents:
    """From the bytes that `blocks_of` gave. A file of edits needs the `build` that they were made on."""
    text, sections = container.read(data)
    document, remaining = msgspec.json.decode(text, type=IndexRecord), iter(sections)
    if document.only_edits != bool(build):
        raise IndexFileError("it holds a server's edits, not an index" if build is None else "it holds no edits")
    report, layers, dead = document.info, list[Layer](), list[Ints]()
    check_settings(report)
    for record in [LayerRecord(report, document.trees)] * document.has_build + document.later:
        if build and document.has_build and not layers:
            require(build.report == report, "settings")
            layer, rows = build.layers[0], next(remaining, {})
        else:
            own = list(islice(remaining, 3 + len(record.trees)))
            layer, rows = _layer(record, own, report, layers[-1].stop if layers else 0), own[0]
        require(between(typed(rows, "dead", np.int32), 0, layer.count), "rows")
        layers.append(layer)
        dead.append(rows["dead"])
    require(layers and layers[-1].stop < 2**31 and len(sections) <= 4 * MAX_TREES, "rows")
    living, loads = NONE_STORED, [Load(layers[0].forest.pieces, report.empty_shapes)]
    if document.later or len(dead[0]):
        living, loads = _alive(layers, dead)
    options = document.options or options_of(report)
    require((options.metric, options.hollow) == (report.metric, report.hollow), "settings")
    first_ids = layers[0].ids
    numbered = not document.options and isinstance(first_ids, Ids) and first_ids.are_rows
    return Contents(
        report,
        options,
        tuple(layers),
        tuple(loads),
        next_id=report.shapes if numbered else document.next_id,
        living=living,
        has_build=document.has_build,
        unsigned_row=document.unsigned_row,
        source=build.source if build and document.has_build else source,
    )


def _layer(record: LayerRecord, sections: Sequence[Named], report: IndexInfo, first: int) -> Layer:
    (rows, ids, properties, *trees), count = sections, record.info.shapes
    info = msgspec.structs.replace(report, shapes=count, bounds=record.info.bounds)
    check_settings(info)
    restored = [restore(tree, arrays, info) for tree, arrays in zip(record.trees, trees, strict=True)]
    forest = Forest(info.dimensions, info.on_earth, rims=rims.shifted(checked_rims(rows, info), first))
    expiries = typed(rows, "expiries", np.float64) if "expiries" in rows else NO_EXPIRIES
    require(len(expiries) in (0, count), "expiries")
    return Layer(
        first,
        count,
        forest.with_trees((_with_rows_from(tree, first), proof) for tree, proof in restored),
        system_of(info).to_places(np.array(info.bounds)),
        Ids.from_arrays(count, ids),
        PropertyTable.from_arrays(count, record.info.properties, properties),
        Sources.from_arrays(count, rows),
        expiries,
    )


def _alive(layers: Sequence[Layer], dead: Sequence[Ints]) -> tuple[Living, list[Load]]:
    flags, loads = np.zeros(layers[-1].stop, bool), []
    for layer, rows in zip(layers, dead, strict=True):
        own = flags[layer.first : layer.first + layer.count]
        own[:] = True
        own[rows] = False
        loads.append(load_of(layer.sizes[own]))
    return Living.of_words(words_of(flags)), loads


def save(path: str | os.PathLike[str], contents: Contents, only_edits: bool = False) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.writelines(blocks_of(contents, only_edits))


def load(path: str | os.PathLike[str]) -> Contents:
    """From a file of any format so far."""
    data, source = container.opened(Path(path))
    with _blaming(Path(path)):
        return format1.load(path) if container.version_of(data) == 1 else read(data, source)


def load_edits(path: Path, build: Contents) -> Contents:
    """The file is read whole, so it may be deleted."""
    data = container.aligned_copy(path.read_bytes())
    with _blaming(path):
        container.version_of(data)
        return read(data, build=build)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise IndexFileError(f"cannot load {path.name}: {error}") from None
    except (KeyError, ValueError, RecursionError) as error:
        raise IndexFileError(f"cannot load {path.name}: its contents are damaged ({error})") from None
