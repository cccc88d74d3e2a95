"""From shapes to a forest: break them into pieces, divide those among trees, and build each."""

from collections.abc import Iterator, Sequence

import numpy as np

from geocluster_core.build.recipe import BuildRequest
from geocluster_core.build.report import Origin, report_on
from geocluster_core.build.split import split_by_space
from geocluster_core.build.tree import build_tree
from geocluster_core.build.walkable import TreeInput, corners_of
from geocluster_core.errors import InputError, LimitError
from geocluster_core.options import BuildOptions
from geocluster_core.runtime.progress import Progress
from geocluster_core.search.forest import MAX_TREES, Forest
from geocluster_core.shapes.extents import extents_of
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds import CELL
from geocluster_core.shapes.labels import Id
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_core.shapes.stock import Stock
from geocluster_core.shapes.table import ends_of_records, subset, tabulate
from geocluster_core.storage.contents import Contents, Load
from geocluster_core.storage.labels import Ids, PropertyTable
from geocluster_core.storage.layer import Layer

LEAST_BUDGET, BUDGET_PER_PIECE = 128_000_000, 128


def build_index(shapes: ShapeSet, request: BuildRequest, progress: Progress) -> Contents:
    progress("reading", 0.0)
    stock = Stock.of(shapes, request.options.hollow, request.max_pieces)
    if len(shapes) and not stock.pieces:
        raise InputError("every shape is null or empty")
    if request.options.hollow and stock.parts and all(part.family for part in stock.parts):
        raise InputError("`hollow` does not apply to a family: its function says what the distance is")
    origin = Origin(shapes.dimensions, shapes.system, shapes.edges, shapes.read_as)
    return build_from(stock, shapes.ids, origin, request, progress)


def build_from(
    stock: Stock, ids: Sequence[Id | None] | None, origin: Origin, request: BuildRequest, progress: Progress
) -> Contents:
    """With no `ids`, each shape goes by its row."""
    options, total, space = request.options, stock.pieces, (origin.dimensions, origin.system.on_earth)
    _check_tree_count(total / (options.max_tree_pieces or max(total, 1)))
    tables = tabulate(stock.parts, options.hollow, 3 if origin.system.on_earth else origin.dimensions)
    # The tables are copies, and a large build needs the room.
    stock.parts.clear()
    inputs = [given for table in tables for given in _tree_inputs(table, space, options)]
    _check_tree_count(len(inputs))

    budget = 0 if options.effort == "quick" else options.memory_budget
    budget = _default_budget(tables) if budget is None else budget
    trees, done = [], 0
    for given in inputs:
        count = len(given.pieces.rows)
        trees.append(build_tree(given, request, budget * count // total, _share(progress, done / total, count / total)))
        done += count
    forest = Forest(*space, rims=stock.rims).with_trees(trees)
    labels = Ids.of(stock.size, ids), PropertyTable.of(stock.properties)
    layer = Layer(0, stock.size, forest, corners_of(inputs, origin.dimensions), *labels, stock.sources, stock.expiries)
    report = report_on(layer, origin, options)
    progress("done", 1.0)
    return Contents(report, options, (layer,), (Load(total, report.empty_shapes),), stock.size if ids is None else None)


def _default_budget(tables: Sequence[Pieces]) -> int:
    """A polygon that is small enough to be one cell counts as one piece."""
    count = 0
    for pieces in tables:
        sizes, cells = np.bincount(pieces.rows), np.bincount(pieces.rows, pieces.kinds == CELL)
        count += int(np.where(cells == 1, 1, sizes).sum())
    return max(LEAST_BUDGET, BUDGET_PER_PIECE * count)


def _share(progress: Progress, start: float, size: float) -> Progress:
    return lambda stage, fraction: progress(stage, start + size * fraction)


def _check_tree_count(count: float) -> None:
    if count > MAX_TREES:
        raise LimitError(f"the shapes would make over {MAX_TREES:,} trees: raise `max_tree_pieces`")


def _tree_inputs(pieces: Pieces, space: tuple[int, bool], options: BuildOptions) -> Iterator[TreeInput]:
    whole, most = TreeInput.of(pieces, *space, options.metric), options.max_tree_pieces
    if most is None or len(pieces.rows) <= most:
        yield whole
        return
    sizes, record_ends = np.bincount(pieces.rows), ends_of_records(pieces)
    for chosen in split_by_space(pieces.rows, whole.extents.centres, most):
        some = subset(pieces, chosen, record_ends)
        yield whole._replace(pieces=some, extents=extents_of(some, *space), whole=bool(sizes[some.rows].max() <= most))
