"""Building an index again from the pieces that it has, so that it needs none of the files that it came from."""

from dataclasses import replace

import numpy as np

from geocluster_core.build.builder import build_from
from geocluster_core.build.recipe import BuildRequest
from geocluster_core.build.report import Origin
from geocluster_core.runtime.progress import Progress
from geocluster_core.shapes.stock import Stock
from geocluster_core.storage.contents import Contents


def compacted(contents: Contents, request: BuildRequest, progress: Progress) -> Contents:
    """Shapes keep their order, and so the rows that users know them by."""
    report, living = contents.report, [(layer, contents.alive_in(layer)) for layer in contents.layers]
    stock = Stock.concat([layer.take(rows) for layer, rows in living])
    stock = stock._replace(properties=stock.properties.naming(contents.info.properties))
    ids = np.concatenate([layer.ids.at(rows) for layer, rows in living]).tolist()
    origin = Origin(report.dimensions, contents.system, report.edges, report.read_as)
    made = build_from(stock, None if ids == list(range(len(ids))) else ids, origin, request, progress)
    return replace(made, next_id=contents.next_id, unsigned_row=contents.unsigned_row)
