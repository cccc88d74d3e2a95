"""What the readers' tests share."""

import geopandas
import numpy as np
import shapely

from geocluster_core import Index


def distances(shapes, point, **options):
    """From one point to each shape by row, with inf for those that never match."""
    found = Index.build(shapes, effort="quick").query([point], k=len(shapes), **options)
    by_row = np.full(len(shapes) + 1, np.inf)
    by_row[found.rows[0]] = found.distances[0]
    return by_row[:-1].tolist()


def roads(crs="EPSG:32631"):
    """Two roads, 3 and 4 from the origin, with a null geometry between them."""
    lines = [shapely.LineString([(3, -9), (3, 9)]), None, shapely.LineString([(-9, 4), (9, 4)])]
    return geopandas.GeoDataFrame({"id": ["007", "8", "a"], "width": [2.5, None, 3]}, geometry=lines, crs=crs)


def assert_are_the_roads(shapes):
    assert shapes.ids == ["007", "8", "a"]
    assert shapes.properties == {"width": [2.5, None, 3]}
    assert shapes.crs == "EPSG:32631"
    assert distances(shapes, [0, 0]) == [3, np.inf, 4]
