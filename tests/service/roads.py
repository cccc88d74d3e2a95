"""Generated roads, what shapely says about them, and the forms in which they travel."""

import io
import json
import zipfile

import geopandas
import numpy as np
import pyarrow as pa
import shapely

from geocluster_core import Index, Shapes
from geocluster_service.builds import local
from geocluster_service.store import Store

SIDE = 1000
NPY = {"content-type": "application/x-npy"}
ARROW = {"content-type": "application/vnd.apache.arrow.stream"}


class Roads:
    def __init__(self, count=300, seed=0):
        random = np.random.default_rng(seed)
        points = random.uniform(0, SIDE, (count, 1, 2)) + random.normal(0, 10, (count, 4, 2)).cumsum(axis=1)
        self.lines = shapely.linestrings(points)
        self.tree = shapely.STRtree(self.lines)
        self.ids = np.array([f"{seed}-{row}" for row in range(count)])
        self.kinds = np.array(["road", "path", "track"])[np.arange(count) % 3]
        self.records = [
            {"type": "polyline", "points": line, "id": id, "properties": {"kind": kind, "width": row % 7}}
            for row, (line, id, kind) in enumerate(
                zip(points.tolist(), self.ids.tolist(), self.kinds.tolist(), strict=True)
            )
        ]

    def publish(self, models, name):
        """Put an index in a models folder, as `geocluster build` does."""
        return publish(models, name, Shapes.from_records(self.records))

    def distances(self, points):
        """From every point to every road."""
        return shapely.distance(shapely.points(points)[:, None], self.lines)

    def nearest(self, points):
        """The row of the nearest road to each point, and its distance."""
        (_, rows), distances = self.tree.query_nearest(shapely.points(points), return_distance=True, all_matches=False)
        return rows, distances

    def check(self, points, response):
        """Assert that a JSON response names the nearest road to each point."""
        assert response.status_code == 200, response.text
        answer, (rows, distances) = response.json(), self.nearest(points)
        assert answer["ids"] == self.ids[rows, None].tolist()
        np.testing.assert_allclose(answer["distances"], distances[:, None], rtol=1e-9, atol=1e-9)


def publish(models, name, shapes, **options):
    return local.publish(Store(models), name, Index.build(shapes, effort="quick", **options), 0.0)


def scatter(count, seed=0):
    return np.random.default_rng(seed).uniform(0, SIDE, (count, 2))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def arrow(table, compression=None):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def write_map(roads, folder, format):
    frame = geopandas.GeoDataFrame({"label": roads.ids}, geometry=roads.lines, crs="EPSG:32631")
    path = folder / f"roads.{format}"
    if format == "csv":
        frame.to_csv(path, index=False)
    elif format == "parquet":
        frame.to_parquet(path)
    elif format == "jsonl":
        path.write_text("\n".join(json.dumps(record) for record in roads.records))
    elif format == "zip":
        frame.to_file(folder / "parts.shp")
        with zipfile.ZipFile(path, "w") as archive:
            for part in folder.glob("parts.*"):
                archive.write(part, part.name)
                part.unlink()
    else:
        frame.to_file(path, layer="roads")
    return path


def post_npy(http, points, **params):
    body = points if isinstance(points, bytes) else npy(points)
    return http.post("/query", params=params, content=body, headers=NPY)


def records_of(response):
    assert response.status_code == 200, response.text
    return np.load(io.BytesIO(response.content))


def assert_problem(response, status, code, *phrases):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert (problem["status"], problem["code"]) == (status, code)
    for phrase in phrases:
        assert phrase in problem["detail"]


def publish_slow(models, name, radius=1.0):
    """An index on which a query at the origin is slow, because no shape can be ruled out."""
    angles = np.linspace(0, 2 * np.pi, 20_000, endpoint=False)
    ring = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    return publish(models, name, Shapes.segments(ring, 2 * ring))
