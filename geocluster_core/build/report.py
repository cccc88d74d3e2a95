"""The report of a build."""

from typing import NamedTuple

from geocluster_core.options import BuildOptions, Edges
from geocluster_core.results import IndexInfo
from geocluster_core.search.proof import WALK
from geocluster_core.search.tree import LEAF, LINKS, Tree
from geocluster_core.shapes.crs import Crs
from geocluster_core.storage.contents import load_of
from geocluster_core.storage.index_file import sections_of
from geocluster_core.storage.layer import Layer


class Origin(NamedTuple):
    """What is true of all an index's shapes."""

    dimensions: int
    system: Crs
    edges: Edges | None
    read_as: str | None


def report_on(layer: Layer, origin: Origin, options: BuildOptions) -> IndexInfo:
    forest, system = layer.forest, origin.system
    return IndexInfo(
        shapes=layer.count,
        empty_shapes=load_of(layer.sizes).empty,
        pieces=forest.pieces,
        dimensions=origin.dimensions,
        metric=options.metric,
        effort=options.effort,
        hollow=options.hollow,
        solid=options.solid,
        seed=options.seed,
        hidden_layers=options.hidden_layers,
        family=",".join(family.name for family in forest.families) or None,
        crs=system.name,
        unit=system.unit,
        geographic=system.geographic,
        mercator=system.mercator,
        edges=origin.edges,
        read_as=origin.read_as,
        bounds=system.from_places(layer.places).tolist(),
        properties=list(layer.properties),
        trees=len(forest.trees),
        clusters=sum(map(_deepest_clusters, forest.trees)),
        shortlists=sum(int((proof.links[:, LINKS] < WALK).sum()) for proof in forest.proofs if proof),
        bytes=sum(array.nbytes for section in sections_of(layer) for array in section.values()),
    )


def _deepest_clusters(tree: Tree) -> int:
    nodes, _, starts, stops = tree.clusters.T
    return int(((nodes == LEAF) & (starts < stops)).sum())
