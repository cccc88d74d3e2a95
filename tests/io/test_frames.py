import numpy as np
import pandas as pd
import pytest

from geocluster_core import Index, InputError, Shapes
from tests.io.samples import roads


def records(shapes):
    return Index.build(shapes, effort="quick").shapes().shapes


def test_a_frame_is_built_as_a_file_of_it_is(tmp_path):
    frame = roads().assign(
        seen=pd.to_datetime(["2024-05-01T12:00:00Z", None, "2024-05-02T00:00:00Z"]),
        kind=pd.Categorical(["a", None, "a"]),
        lanes=pd.array([1, None, 3], "Int64"),
        tags=[["x"], [], None],
    )
    for given in (frame, frame.set_index("id")):
        given.to_parquet(tmp_path / "roads.parquet")
        assert records(given) == records(Shapes.read(tmp_path / "roads.parquet"))
    assert records(frame)[0]["id"] == "007"
    assert records(frame)[0]["properties"]["seen"] == "2024-05-01T12:00:00Z"


def test_mixed_objects_and_further_geometries_are_properties():
    frame = roads().assign(mixed=[np.int64(1), "b", np.nan], middle=roads().centroid)
    properties = Index.build(frame, effort="quick").properties
    assert properties["mixed"].tolist() == [1, "b", None]
    assert properties["middle"].tolist() == ["POINT (3 0)", None, "POINT (0 4)"]


def test_a_frame_that_is_put_replaces_the_shapes_with_its_ids():
    later = Index.build(roads(), effort="quick").edited(put=roads()[2:].assign(width=9).to_crs(4326))
    assert (len(later), later.get(["a"])[0]["properties"]) == (3, {"width": 9})


def test_columns_that_a_build_refuses_do_not_matter_to_a_query():
    index = Index.build(roads(), effort="quick")
    for frame, message in ((roads().assign(id=7), "row 1: duplicate id 7"), (roads().assign(odd=object()), "'odd'")):
        with pytest.raises(InputError, match=message):
            Index.build(frame, effort="quick")
        assert index.query(frame).distances[:, 0].tolist() == [0, np.inf, 0]
