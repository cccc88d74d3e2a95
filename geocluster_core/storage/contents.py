"""What an index is made of."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import structs

from geocluster_core.options import BuildOptions
from geocluster_core.results import IndexInfo
from geocluster_core.runtime.arrays import Flags, Floats, Ints
from geocluster_core.search.forest import Forest
from geocluster_core.search.living import NONE_STORED, Living
from geocluster_core.shapes import rims
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.families import Family
from geocluster_core.storage.container import Mapped
from geocluster_core.storage.layer import Layer
from geocluster_core.storage.roster import Register


class Load(NamedTuple):
    """What is alive in a layer."""

    pieces: int
    # Rows that have no pieces.
    empty: int

    @property
    def weight(self) -> int:
        return self.pieces + self.empty


@dataclass(frozen=True, eq=False)
class Contents:
    """One revision. The first layer is the build's, until edits have replaced half of it."""

    # The report of the build, and the options that a compaction will use.
    report: IndexInfo
    options: BuildOptions
    layers: tuple[Layer, ...]
    loads: tuple[Load, ...]
    # If shapes go by numbers, the one that the next shape without an id gets.
    next_id: int | None
    # Nothing is stored until the first edit.
    living: Living = NONE_STORED
    has_build: bool = True
    register: Register = field(default_factory=Register.empty)
    # A row whose inside format 1 did not keep.
    unsigned_row: int | None = None
    # The file that the arrays lie in, if they do.
    source: Mapped | None = None

    @property
    def is_edited(self) -> bool:
        return len(self.living.words) > 0 or not self.has_build

    @property
    def system(self) -> Crs:
        return system_of(self.report)

    @property
    def families(self) -> list[Family]:
        return list({family: None for layer in self.layers for family in layer.forest.families})

    @property
    def inherited_trees(self) -> int:
        """How many of the first trees are surely those of the revision before. An edit makes only the last layer."""
        kept = self.layers if self.has_build and len(self.layers) == 1 else self.layers[:-1]
        return sum(len(layer.forest.trees) for layer in kept)

    @cached_property
    def forest(self) -> Forest:
        first, *later = (layer.forest for layer in self.layers)
        added = [pair for forest in later for pair in zip(forest.trees, forest.proofs, strict=True)]
        holes = rims.joined([forest.rims for forest in (first, *later) if len(forest.rims.rows)])
        return replace(first, rims=holes, added=len(added), living=self.living).with_trees(added)

    @cached_property
    def places(self) -> Floats:
        """The low and high corners of the pieces. Dead ones count until their layer is merged."""
        each = [layer.places for layer in self.layers if layer.forest.trees]
        corners = np.concatenate(each or [self.layers[0].places])
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    @cached_property
    def info(self) -> IndexInfo:
        """The build's report, brought up to date."""
        if not self.is_edited:
            return self.report
        report, layers = self.report, self.layers
        return structs.replace(
            report,
            shapes=int(self.living.before[-1]),
            empty_shapes=sum(load.empty for load in self.loads),
            pieces=sum(load.pieces for load in self.loads),
            family=",".join(family.name for family in self.families) or None,
            bounds=self.system.from_places(self.places).tolist(),
            properties=list({name: None for layer in layers for name in layer.properties}),
            trees=len(self.forest.trees),
            clusters=report.clusters * self.has_build,
            shortlists=report.shortlists * self.has_build,
            bytes=report.bytes * self.has_build + sum(layer.tree_bytes for layer in layers[self.has_build :]),
        )

    @property
    def edited_share(self) -> float:
        """How much of the index has changed since it was built or compacted, by pieces."""
        if not self.has_build:
            return 1.0
        built, (kept, *added) = self.layers[0].forest.pieces, (load.pieces for load in self.loads)
        return min(max(built - kept, sum(added)) / max(built, 1), 1.0)

    def flags_in(self, layer: Layer) -> Flags:
        """Whether each of its rows is alive."""
        return self.living.flags(layer.first, layer.count) if self.is_edited else np.ones(layer.count, bool)

    def alive_in(self, layer: Layer) -> Ints:
        """Counted from its first row."""
        return np.flatnonzero(self.flags_in(layer))

    def by_layer(self, rows: Ints) -> Iterator[tuple[int, Ints, Ints]]:
        """For some stored rows: the number of each layer that has any, their places, and its own rows for them."""
        numbers = np.searchsorted([layer.first for layer in self.layers], rows, "right")
        for number, layer in enumerate(self.layers if len(rows) else ()):
            if len(places := (numbers == number + 1).nonzero()[0]):
                yield number, places, rows[places] - layer.first


def system_of(info: IndexInfo) -> Crs:
    return Crs(info.crs, info.unit, info.geographic, info.mercator)


def options_of(report: IndexInfo) -> BuildOptions:
    """For a file that did not keep them."""
    names = "metric", "effort", "hollow", "solid", "seed", "hidden_layers"
    return BuildOptions.parse({name: getattr(report, name) for name in names})


def load_of(sizes: Ints) -> Load:
    """From each row's number of pieces."""
    return Load(int(sizes.sum()), len(sizes) - int(np.count_nonzero(sizes)))
