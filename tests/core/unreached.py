"""Prints the entry points that ordinary work needs and that `geocluster compile` would have left out."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from geocluster_core import Index, Shapes
from geocluster_core.inspect.drawing import draw
from geocluster_core.inspect.evaluate import evaluate
from geocluster_core.precompile.samples import USES
from geocluster_core.runtime.jit import ENTRY_POINTS

random = np.random.default_rng(0)
flat, solid = random.uniform(0, 9, (2, 400, 2)), random.uniform(0, 9, (2, 400, 3))
SHAPES = {
    "segments-2d": lambda: Shapes.segments(*flat),
    "meshes": lambda: Shapes.mesh(solid[0], np.arange(399).reshape(-1, 3)),
    "earth": lambda: Shapes.segments(flat[0], flat[0] + 0.01, crs="EPSG:4326"),
    "points-2d": lambda: Shapes.points(flat[0]),
    "points-3d": lambda: Shapes.points(solid[0]),
    "boxes-3d": lambda: Shapes.boxes(solid[0], solid[1] / 9),
    "mixed-2d": lambda: Shapes.concat([Shapes.ellipses(flat[0], flat[1] / 9), Shapes.points(flat[1])]),
    "mixed-3d": lambda: Shapes.segments(solid[0], solid[0] + 0.1),
}


def loaded():
    return {(name, types) for name, function in ENTRY_POINTS.items() for types in function.signatures}


def work_with(shapes):
    with TemporaryDirectory() as folder:
        Index.build(shapes, sample_queries=[[1.0] * shapes.dimensions]).save(path := Path(folder, "index.gci"))
        index = Index.load(path, "cpu")
    index.warm()
    index.query(random.uniform(0, 9, (9000, shapes.dimensions)), k=70, fields=["closest"], exclude=[0] * 9000)
    index.pairs(0.0, fields=["origin"])
    index.query(shapes, k=2)
    draw(index.forest)
    evaluate(index, 100)


if __name__ == "__main__":
    for sort in sys.argv[1:] or ["segments-2d", "meshes"]:
        for use in USES:
            use(sort)
        before = loaded()
        work_with(SHAPES[sort]())
        for name, _ in loaded() - before:
            print(sort, name)
