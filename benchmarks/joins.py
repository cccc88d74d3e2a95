"""Shapes as queries: nearest joins beside shapely, mesh to mesh beside FCL, and a spacing check."""

from functools import partial

import numpy as np
import shapely
from scipy.spatial.transform import Rotation

from benchmarks.report import Table, seconds_each
from benchmarks.workloads import WORKLOADS, data_file
from geocluster_core import Index, Shapes

QUERIES, POSES, WIRES = 20_000, 20, 1_000_000


def _town(data):
    """Helsinki's streets and buildings in metres, or stand-ins."""
    if not (path := data_file(data, "helsinki_roads_wkt.csv")):
        random = np.random.default_rng(0)
        streets = random.uniform(0, 1500, (2000, 1, 2)) + random.normal(0, 10, (2000, 5, 2)).cumsum(axis=1)
        return shapely.linestrings(streets), shapely.buffer(shapely.points(streets[:500, 0]), 15, quad_segs=3)
    import geopandas
    import pandas

    streets = geopandas.GeoSeries.from_wkt(pandas.read_csv(path).WKT, crs=4326).to_crs(3067).to_numpy()
    buildings = WORKLOADS["buildings"](data).for_peers["geometries"]()
    return streets, buildings[np.isin(shapely.get_type_id(buildings), (3, 6))]


def _scattered(sources, spread):
    """Copies, each moved a little."""
    random = np.random.default_rng(1)
    copies = sources[random.integers(len(sources), size=QUERIES)]
    at, owners = shapely.get_coordinates(copies, return_index=True)
    return shapely.set_coordinates(copies, at + random.normal(0, spread, (QUERIES, 2))[owners])


def _join_row(name, sources, targets, spread):
    asked, index, tree = _scattered(sources, spread), Index.build(targets, effort="quick"), shapely.STRtree(targets)
    theirs = partial(tree.query_nearest, asked, return_distance=True, all_matches=False)
    np.testing.assert_allclose(index.query(asked).distances[:, 0], theirs()[1], atol=1e-6)
    works = [partial(index.query, Shapes.from_shapely(asked)), partial(index.query, asked), theirs]
    made, converted, peer = QUERIES / np.array(seconds_each(works, 3)) / 1e6
    return [name, made, converted, peer, made / peer, converted / peer]


def _model(vertices, faces):
    import fcl

    model = fcl.BVHModel()
    model.beginModel(len(vertices), len(faces))
    model.addSubModel(vertices, faces)
    model.endModel()
    return model


def _mesh_row(name, data):
    """A mesh and copies of it, turned at random and 1.1 diagonals away."""
    import fcl

    mesh, random = WORKLOADS[name](data).for_peers["mesh"](), np.random.default_rng(0)
    vertices, faces = np.array(mesh.vertices - mesh.bounds.mean(axis=0)), np.array(mesh.faces)
    turns, shifts = Rotation.random(POSES, rng=random).as_matrix(), random.normal(size=(POSES, 3))
    shifts *= 1.1 * mesh.scale / np.linalg.norm(shifts, axis=1, keepdims=True)
    copies = [vertices @ turn.T + shift for turn, shift in zip(turns, shifts, strict=True)]
    index, model = Index.build(Shapes.mesh(vertices, faces), effort="quick"), _model(vertices, faces)
    still = fcl.CollisionObject(model)
    posed = [fcl.CollisionObject(model, fcl.Transform(turn, shift)) for turn, shift in zip(turns, shifts, strict=True)]
    works = [
        lambda: [index.query(Shapes.mesh(copy, faces)).distances.item() for copy in copies],
        lambda: [fcl.distance(still, fcl.CollisionObject(_model(copy, faces))) for copy in copies],
        lambda: [fcl.distance(still, other) for other in posed],
    ]
    np.testing.assert_allclose(works[0](), works[2](), atol=1e-9)
    return [name, len(faces), *(1e3 * np.array(seconds_each(works, 1)) / POSES)]


def _spacing_row():
    """Wires along either axis, of which each has about one other in reach."""
    random = np.random.default_rng(0)
    low = random.uniform(0, 6 * WIRES**0.5, (WIRES, 2))
    high = low + random.permuted(np.column_stack([random.uniform(1, 8, WIRES), np.full(WIRES, 0.5)]), axis=1)
    boxes = shapely.box(*low.T, *high.T)

    def ours():
        return len(Index.build(Shapes.rectangles(low, high), effort="quick").pairs(1.0))

    def theirs():
        first, second = shapely.STRtree(boxes).query(boxes, "dwithin", 1.0)
        return int((first < second).sum())

    assert ours() == theirs()
    mine, peer = seconds_each([ours, theirs], 1)
    return ["A million rectangles", ours(), mine, peer, peer / mine]


def joins(options):
    streets, buildings = _town(options.data)
    roads = WORKLOADS["roads"](options.data).shapes.groups[0][0]
    roads = shapely.linestrings(roads.vertices, indices=roads.rows.repeat(roads.sizes))
    cases = {
        "line to line": (streets, streets, 50),
        "line to polygon": (streets, buildings, 50),
        "polygon to polygon": (buildings, buildings, 50),
        "polygon to line": (buildings, streets, 50),
        "mountain road to road": (roads, roads, 500),
    }
    header = ["Join", "From `Shapes`", "From shapely's geometries", "shapely", "Ratio", "With the conversion"]
    yield Table("joins", header, [_join_row(name, *cases[name]) for name in options.only or cases if name in cases])
    header = ["Mesh", "Triangles", "GeoCluster", "FCL, with a new mesh", "FCL, with a new pose"]
    meshes = [name for name in ("spot", "spot94k", "cad") if name in (options.only or [name])]
    yield Table("meshes", header, [_mesh_row(name, options.data) for name in meshes])
    if "spacing" in (options.only or ["spacing"]):
        yield Table("spacing", ["Shapes", "Pairs", "GeoCluster", "shapely", "Ratio"], [_spacing_row()])
