"""The report of a build."""

import numpy as np

from geocluster_core.catalog import Catalog
from geocluster_core.options import BuildOptions
from geocluster_core.results import IndexInfo
from geocluster_core.search.soundness import arrays_of
from geocluster_core.search.tree import LEAF, LINKS, NODE, START, STOP, WALK, WIDTH, Tree
from geocluster_core.shapes import Shapes


def report_on(
    shapes: Shapes, tree: Tree, catalog: Catalog, options: BuildOptions, bounds: list[list[float]]
) -> IndexInfo:
    trained = tree.clusters[: tree.trained * WIDTH]
    unsplit = (trained[:, NODE] == LEAF) | (trained[:, NODE] >= tree.trained)
    return IndexInfo(
        shapes=len(shapes),
        empty_shapes=len(shapes) - int(np.count_nonzero(np.bincount(tree.pieces.rows))),
        pieces=len(tree.pieces.rows),
        dimensions=shapes.dimensions,
        metric=options.metric,
        effort=options.effort,
        hollow=options.hollow,
        seed=options.seed,
        hidden_layers=options.hidden_layers,
        family=shapes.family.name if shapes.family else None,
        crs=shapes.system.name,
        unit=shapes.system.unit,
        geographic=shapes.system.geographic,
        bounds=bounds,
        properties=list(shapes.properties),
        clusters=int((unsplit & (trained[:, START] < trained[:, STOP])).sum()),
        shortlists=int((tree.links[:, LINKS] < WALK).sum()),
        bytes=sum(array.nbytes for array in arrays_of(tree).values())
        + len(catalog.ids_json)
        + len(catalog.properties_json),
    )
