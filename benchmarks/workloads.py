"""What is indexed and what is asked. Real files are used where `--data` holds them; the rest is generated."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import shapely

from geocluster_core import Index, Shapes


@dataclass
class Workload:
    shapes: Shapes
    # The middles of the pieces, which "near" queries gather around.
    centres: np.ndarray
    # The same shapes in each form that peers take: the keys of `PEERS` and of `LIBRARIES`.
    for_peers: dict[str, Any] = field(default_factory=dict)
    build: dict[str, Any] = field(default_factory=dict)
    # From query points to a Python peer's coordinates, and the share by which that may bend a distance.
    project: Any = np.asarray
    distortion: float = 0.0
    # Whether a shape has many segments, which peers hold one by one.
    split_for_peers: bool = False

    @cached_property
    def index(self):
        return Index.build(self.shapes, device="cpu", **self.build)

    def queries(self, spread, count=400_000):
        random, (low, high) = np.random.default_rng(1), np.array(self.index.info.bounds)
        shape, diagonal = (count, len(low)), np.linalg.norm(high - low)
        if spread == "near":
            return self.centres[random.integers(len(self.centres), size=count)] + random.normal(
                0, 0.002 * diagonal, shape
            )
        if spread == "far":
            return (low + high) / 2 + random.uniform(-5, 5, shape) * (high - low).max()
        return random.uniform(low, high, shape)


def _of_segments(shapes, ends, **more):
    """Peers get one item for each segment, which is several times quicker for them than whole lines."""
    peers = {"geometries": lambda: shapely.linestrings(ends), "segments": lambda: ends}
    return Workload(shapes, ends.mean(axis=1), peers, **more)


def _segments(ends, crs=None):
    return _of_segments(Shapes.segments(ends[:, 0], ends[:, 1], crs), ends)


def segments(count, length=0.5):
    random = np.random.default_rng(0)
    starts = random.uniform(0, count**0.5, (count, 2))
    return _segments(np.stack([starts, starts + random.normal(0, 1, (count, 2)) * length], axis=1))


def data_file(data, name):
    return next(data.rglob(name), None) if data else None


def _ends(lines):
    vertices, owners = shapely.get_coordinates(lines, return_index=True)
    return np.stack([vertices[:-1], vertices[1:]], axis=1)[owners[:-1] == owners[1:]]


def _lines(lines, crs=None):
    shapes = Shapes.from_shapely(lines, crs).labelled(properties={"class": np.arange(len(lines)) % 100})
    return _of_segments(shapes, _ends(lines), split_for_peers=True)


def _geometries(path):
    return shapely.get_parts(shapely.from_geojson(path.read_text(), on_invalid="fix"))


def _road_lines(data):
    if path := data_file(data, "andorra_roads_utm.geojson"):
        return _geometries(path)
    random = np.random.default_rng(0)
    headings = random.normal(0, 0.3, (130, 300)).cumsum(axis=1)
    steps = 20 * np.dstack([np.cos(headings), np.sin(headings)])
    return shapely.linestrings(random.uniform((37e4, 470e4), (40e4, 472e4), (130, 1, 2)) + steps.cumsum(axis=1))


def _reprojection(source, target):
    from pyproj import Transformer

    transform = Transformer.from_crs(source, target, always_xy=True).transform
    return lambda points: np.column_stack(transform(*points.T))


def roads(data, whole=True):
    """Each road is a shape, or else each of its segments is."""
    lines = _road_lines(data)
    return _lines(lines) if whole else _segments(_ends(lines))


def lonlat_roads(data, whole=True):
    """S2 gets the longitudes and latitudes, and shapely the projected copy."""
    projected = _road_lines(data)
    lines = shapely.transform(projected, _reprojection(32631, 4326))
    workload = _lines(lines, 4326) if whole else _segments(_ends(lines), 4326)
    peers = {"geometries": lambda: shapely.linestrings(_ends(projected)), "lon/lat segments": lambda: _ends(lines)}
    return replace(workload, for_peers=peers, project=_reprojection(4326, 32631), distortion=1e-3)


def _polygons(polygons):
    centres = shapely.get_coordinates(polygons)
    return Workload(Shapes.from_shapely(polygons), centres, {"geometries": lambda: polygons})


def _blobs(count, radius):
    random, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 10, endpoint=False)
    rims = random.uniform(radius / 2, radius, (count, 10, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    return shapely.polygons(random.uniform(0, count**0.5, (count, 1, 2)) + rims)


def pentagons(count):
    random = np.random.default_rng(0)
    angles = np.arange(5) * 2 * np.pi / 5 + random.uniform(0, 2 * np.pi, (count, 1))
    rims = random.uniform(0.5, 1, (count, 1, 1)) * np.dstack([np.cos(angles), np.sin(angles)])
    rings = random.uniform(0, 3 * count**0.5, (count, 1, 2)) + rims
    polygons = partial(shapely.polygons, rings)
    return Workload(Shapes.from_shapely(polygons()), rings[:, 0], {"geometries": polygons})


def buildings(data):
    if path := data_file(data, "helsinki_buildings.geojson"):
        import geopandas

        return _polygons(
            geopandas.read_file(path, on_invalid="fix").to_crs(3067).geometry.dropna().make_valid().to_numpy()
        )
    return _polygons(_blobs(500, 0.4))


def _mesh(mesh):
    peers = {"mesh": lambda: mesh, "triangles": lambda: np.array(mesh.triangles)}
    return Workload(Shapes.mesh(mesh.vertices, mesh.faces), mesh.triangles_center, peers)


def _load_mesh(path):
    import trimesh

    loaded = trimesh.load_mesh(path)
    return trimesh.Trimesh(loaded.vertices, loaded.faces)


def _spot_mesh(data, subdivisions):
    import trimesh

    if path := data_file(data, "spot.obj"):
        mesh = _load_mesh(path)
    else:
        mesh = trimesh.creation.icosphere(4)
        mesh.vertices *= 1 + 0.25 * np.sin(4 * mesh.vertices).prod(axis=1, keepdims=True)
    return mesh.subdivide_loop(subdivisions) if subdivisions else mesh


def spot(data, subdivisions=0):
    return _mesh(_spot_mesh(data, subdivisions))


def cad(data):
    import trimesh

    path = data_file(data, "featuretype.STL")
    return _mesh(_load_mesh(path) if path else trimesh.creation.annulus(1, 2, 3, sections=400))


def sphere(_):
    import trimesh

    return _mesh(trimesh.creation.icosphere(5))


def _points(places):
    return Workload(Shapes.points(places), places, {"points": lambda: places})


def uniform_points(count, dimensions=2):
    return _points(np.random.default_rng(0).random((count, dimensions)))


def cloud(data):
    return _points(np.array(_spot_mesh(data, 2).vertices))


def clusters(_):
    random = np.random.default_rng(0)
    return _points((random.uniform(0, 1000, (50, 1, 2)) + random.normal(0, 0.1, (50, 1000, 2))).reshape(-1, 2))


def paper_set(data, name):
    """The paper's 10,000 squares, cuboids or ellipses, under the paper's metric."""
    random, path = np.random.default_rng(0), data_file(data, f"{name}.csv")
    sizes = random.integers(1, 5, 10_000)
    if path:
        shapes = Shapes.read(path, crs="planar")
    elif name == "squares":
        shapes = Shapes.boxes(random.uniform(0, 7000, (10_000, 2)), sizes, random.integers(0, 3, 10_000) * 45)
    elif name == "cuboids":
        shapes = Shapes.boxes(random.uniform(0, 4000, (10_000, 3)), sizes)
    else:
        shapes = Shapes.ellipses(random.uniform(0, 3160, (10_000, 2)), random.uniform(1, 3, (10_000, 2)))
    return Workload(shapes, shapes.groups[0][0].centers, build={"metric": "l2" if name == "ellipses" else "linf"})


def cuboids_l2(data):
    workload = paper_set(data, "cuboids")
    workload.build = {}
    return workload


PAPER_SETS = ("squares", "cuboids", "ellipses")
POINT_SETS = {
    "points": lambda _: uniform_points(10_000),
    "points1m": lambda _: uniform_points(1_000_000),
    "points3d": lambda _: uniform_points(10_000, 3),
    "points3d1m": lambda _: uniform_points(1_000_000, 3),
    "cloud": cloud,
}
WORKLOADS = {
    "seg10k": lambda _: segments(10_000),
    "roads": roads,
    "road segments": partial(roads, whole=False),
    "seg1m": lambda _: segments(1_000_000),
    "lon/lat roads": lonlat_roads,
    "lon/lat segments": partial(lonlat_roads, whole=False),
    "buildings": buildings,
    **POINT_SETS,
    "points100k": lambda _: uniform_points(100_000),
    "spot": spot,
    "spot94k": lambda data: spot(data, 2),
    "cad": cad,
    **{name: lambda data, name=name: paper_set(data, name) for name in PAPER_SETS},
    "cuboids L2": cuboids_l2,
    "tight clusters": clusters,
    "long thin": lambda _: segments(5_000, 20),
    "heavy overlap": lambda _: _polygons(_blobs(3_000, 4)),
    "six orders": lambda _: segments(20_000, np.logspace(-5, 1, 20_000)[:, None]),
    "inside a sphere": sphere,
}


def chosen(options, names=WORKLOADS):
    """Each named workload that `--only` allows."""
    for name in names:
        if not options.only or name in options.only:
            yield name, WORKLOADS[name](options.data)
