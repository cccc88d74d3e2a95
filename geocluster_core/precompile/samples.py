"""A few shapes of each sort, and the uses of them that between them reach every kernel.

A *sort* is a set of shapes that share their compiled code. Nothing here imports Numba until it is called.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from geocluster_core.index import Index

type Record = dict[str, Any]


class Sort(NamedTuple):
    # Each gives a shape at some place along the x axis. Those after the first have fills, which are trained on apart.
    shapes: list[Callable[[float], Record]]
    crs: str | None = None


def _polygon(x: float) -> Record:
    return {"type": "polygon", "rings": [[[x, 0], [x + 1, 0], [x, 1]]]}


def _corners(x: float) -> list[list[float]]:
    return [[x, 0, 0], [x + 1, 0, 0], [x, 1, 0], [x, 0, 1]]


def _mesh(x: float) -> Record:
    return {"type": "mesh", "vertices": _corners(x), "faces": [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]}


def _ball(*centre: float) -> Record:
    return {"type": "ball", "center": centre, "radius": 1}


# The slowest to compile come first.
SORTS = {
    "mixed-3d": Sort(
        [lambda x: _ball(x, 0, 0), lambda x: {"type": "convex", "points": _corners(x)} if x else _ball(0, 0, 0)]
    ),
    "mixed-2d": Sort([lambda x: _ball(x, 0), lambda x: _polygon(x) if x else _ball(0, 0)]),
    "earth": Sort([lambda x: _polygon(x) if x else _ball(0, 0)], "EPSG:4326"),
    "meshes": Sort([_mesh, lambda x: {"type": "convex", "points": _corners(x)}]),
    "boxes-3d": Sort([lambda x: {"type": "box", "center": [x, 0, 0], "size": [1, 1, 1]}]),
    "segments-2d": Sort([lambda x: {"type": "segment", "a": [x, 0], "b": [x, 1]}, _polygon]),
    "points-3d": Sort([lambda x: {"type": "point", "at": [x, 0, 0]}]),
    "points-2d": Sort([lambda x: {"type": "point", "at": [x, 0]}]),
}


def _index(sort: str, variant: int = 0, **options: Any) -> Index:
    from geocluster_core import Index, Shapes

    shape, crs = SORTS[sort].shapes[variant], SORTS[sort].crs
    records = [shape(row / 2) | {"id": f"shape {row}", "properties": {"row": row}} for row in range(128)]
    options.setdefault("effort", "quick")
    return Index.build(Shapes.from_records(records, crs), device="cpu", **options)


def _asking(count: int, **options: Any) -> Callable[[str], object]:
    def ask(sort: str) -> object:
        index = _index(sort)
        return index.run(index.prepare(index.info.bounds[:1] * count, options))

    return ask


def _build_and_load(sort: str) -> None:
    for variant in range(len(SORTS[sort].shapes)):
        with TemporaryDirectory() as folder:
            (index := _index(sort, variant, effort="standard")).save(path := Path(folder, "sample.gci"))
            type(index).load(path, "cpu").query(index.info.bounds * 64)


def _search_a_forest(sort: str) -> None:
    index = _index(sort, max_tree_pieces=100)
    index.query(index.info.bounds, fields=["closest"], exclude=["shape 0"] * 2, match={"row": [1, 2]})


def _edit(sort: str) -> None:
    index = _index(sort)
    index.edited(put=index.get(["shape 1"]), patch={"shape 2": {}}, delete=["shape 3"]).warm()
    index.shapes(bbox=index.info.bounds)


def _ask_with_shapes(sort: str) -> None:
    _index(sort, solid=True).warm(shapes=True)


def _inspect(sort: str) -> None:
    import numpy as np

    from geocluster_core.inspect.drawing import draw
    from geocluster_core.inspect.levels import regions_at

    index = _index(sort)
    draw(index.forest)
    regions_at(index.forest, np.array(index.info.bounds))


# Each can run in a process of its own. Neighbours share the most kernels.
USES: list[Callable[[str], object]] = [
    _build_and_load,
    _asking(1),
    _asking(64, k=2),
    _asking(1, radius=1.0),
    _asking(1, mode="learned"),
    _asking(1, signed=True, radius=1.0),
    _search_a_forest,
    _ask_with_shapes,
    _inspect,
    _edit,
]
