"""Reading format 1: one tree as safetensors, whose critics are also its proof's, with the labels as JSON."""

import hashlib
import os
from typing import Any

import msgspec
import numpy as np
import safetensors

from geocluster_core.errors import IndexFileError
from geocluster_core.results import IndexInfo
from geocluster_core.runtime.arrays import Named
from geocluster_core.search.forest import Forest
from geocluster_core.search.proof import no_grid
from geocluster_core.search.tree import LEAF, NODE, WIDTH, Frame
from geocluster_core.shapes.forms import NO_RINGS, form_for
from geocluster_core.shapes.kinds import KINDS, TRIANGLE
from geocluster_core.shapes.labels import Column, Id, Properties
from geocluster_core.shapes.sources import Sources
from geocluster_core.shapes.stock import NO_EXPIRIES
from geocluster_core.shapes.table import kinds_among
from geocluster_core.storage.container import MARK, aligned_copy
from geocluster_core.storage.contents import Contents, Load, options_of
from geocluster_core.storage.labels import Ids, PropertyTable
from geocluster_core.storage.layer import Layer
from geocluster_core.storage.soundness import between, check_settings, require, typed
from geocluster_core.storage.trees import GridRecord, ProofRecord, TreeRecord, restore


class Scalars(msgspec.Struct):
    info: IndexInfo
    open_row: int | None
    frame: Frame
    trained: int
    cells: tuple[float, ...]
    resolution: float


def load(path: str | os.PathLike[str]) -> Contents:
    arrays = _arrays(path)
    scalars = msgspec.json.decode(arrays["scalars"].tobytes(), type=Scalars)
    info, rows, critics = scalars.info, typed(arrays, "rows", np.int32), typed(arrays, "critics", np.float32, 3)
    check_settings(info)
    require(between(rows, 0, info.shapes), "pieces")
    form = form_for(kinds_among(arrays["kinds"]), len(scalars.frame.anchor)).__name__
    far = no_grid(info.dimensions)
    arrays["far entries"] = far.entries
    grids = GridRecord(scalars.cells, scalars.resolution), GridRecord(*far[1:])
    proof = ProofRecord(scalars.frame, *grids) if info.shortlists else None
    record = TreeRecord(form, info.family, bool(np.bincount(rows).max() == 1), scalars.frame, proof)
    arrays["proof critics"] = aligned_copy(critics.tobytes()).view(np.float32).reshape(critics.shape)
    arrays["critics"] = critics[: scalars.trained].copy()
    # Its clusters are also its branches, which go on below the trained nodes.
    branches = typed(arrays, "clusters", np.int32, 2)
    clusters = branches[: scalars.trained * WIDTH].copy()
    clusters[clusters[:, NODE] >= scalars.trained, NODE] = LEAF
    arrays |= {"branches": branches, "clusters": clusters, "members": np.arange(len(rows), dtype=np.int32)}
    arrays["rings"] = NO_RINGS
    forest = Forest(info.dimensions, info.geographic).with_trees([restore(record, arrays, info)])
    # It kept neither which way the faces of an open mesh run, nor the outline of a solid flat one.
    flat = rows[arrays["kinds"] == KINDS.index(TRIANGLE)] if info.dimensions == 2 else ()
    (ids, properties), count = _labels(arrays, info), info.shapes
    layer = Layer(0, count, forest, np.array(info.bounds), ids, properties, Sources.not_kept(count), NO_EXPIRIES)
    loads, unsigned_row = (Load(len(rows), info.empty_shapes),), int(min(flat)) if len(flat) else scalars.open_row
    return Contents(info, options_of(info), (layer,), loads, count if ids.are_rows else None, unsigned_row=unsigned_row)


def _arrays(path: str | os.PathLike[str]) -> Named:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            mark, arrays = file.metadata()[MARK], {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise IndexFileError(f"it is truncated or damaged ({error})") from None
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.data)
    if mark != f"1 {digest.hexdigest()}":
        raise IndexFileError("its checksum does not match: it was altered or damaged")
    return arrays


def _labels(arrays: Named, info: IndexInfo) -> tuple[Ids, PropertyTable]:
    """The file does not tell a missing value from null, so every row has every property."""
    ids = msgspec.json.decode(arrays["ids"].tobytes(), type=list[Id] | None)
    columns = msgspec.json.decode(arrays["properties"].tobytes(), type=dict[str, list[Any]])
    lengths = {len(column) for column in (ids, *columns.values()) if column is not None}
    require(lengths <= {info.shapes} and list(columns) == info.properties, "ids or properties")
    rows = np.arange(info.shapes if columns else 0)
    properties = Properties(info.shapes, {name: Column(rows, values) for name, values in columns.items()})
    return Ids.of(info.shapes, ids), PropertyTable.of(properties)
