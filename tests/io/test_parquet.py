import datetime
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from geocluster_core import InputError, Shapes
from tests.io.samples import assert_are_the_roads, distances, roads


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
def test_geoparquet_keeps_its_crs_ids_properties_and_null_geometries(tmp_path, encoding):
    roads().to_parquet(tmp_path / "roads.parquet", geometry_encoding=encoding)
    assert_are_the_roads(Shapes.read(tmp_path / "roads.parquet"))


def test_geoparquet_says_what_its_coordinates_and_edges_mean(tmp_path):
    def parallel(**column):
        geo = {"primary_column": "shape", "columns": {"shape": {"encoding": "WKB", **column}}}
        table = pa.table({"shape": [shapely.LineString([(-20.5, 60), (20.5, 60)]).wkb]})
        pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), tmp_path / "line.parquet")
        return Shapes.read(tmp_path / "line.parquet")

    assert distances(parallel(), [0, 60]) == pytest.approx([0], abs=0.01)
    peak = np.degrees(np.arctan(np.tan(np.radians(60)) / np.cos(np.radians(20.5))))
    assert distances(parallel(edges="spherical"), [0, peak]) == pytest.approx([0], abs=0.01)
    with pytest.raises(InputError, match="`crs`"):
        parallel(crs=None)


def test_typed_columns_become_json_values(tmp_path):
    columns = {"built": [datetime.date(1999, 12, 31)], "width": [float("nan")], "tags": [{"lit": True}]}
    pq.write_table(pa.table({"lon": [24.9], "lat": [60.1], **columns}), tmp_path / "stops.parquet")
    shapes = Shapes.read(tmp_path / "stops.parquet")
    assert shapes.properties == {"built": ["1999-12-31"], "width": [None], "tags": [{"lit": True}]}
