"""An Arrow table of points to put: coordinates, a column `id`, and properties in all the other columns."""

from geocluster_core.io.arrow import table_points
from geocluster_core.io.columns import id_column, locate
from geocluster_core.results import IndexInfo
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_service.arrow_streams import open_table, scalars


def shapes_of(body: bytes, info: IndexInfo, crs: str | None) -> ShapeSet:
    table = open_table(body)
    names = table.column_names
    position = locate(names, geographic=Crs.parse(crs).geographic if crs else info.geographic)
    placed = list(position.names) if position else names
    points = table_points(table.select(placed), info, crs)
    columns = {name: scalars(name, table[name]) for name in names if name not in placed}
    ids = columns.pop(id_column(list(columns), None) or "", None)
    return ShapeSet.points(points, crs).labelled(ids, columns)
