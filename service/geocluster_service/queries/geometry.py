"""The field `geometry`. One record may be megabytes and match many times, so an answer's size is found first."""

from typing import Any

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from geocluster_core.edit.reading import record_sizes
from geocluster_core.results import Matches
from geocluster_service.catalog import Served
from geocluster_service.queries.body import check_answer_size
from geocluster_service.queries.json_text import to_json
from geocluster_service.settings import Settings

# As in "0.0,".
LEAST_NUMBER_BYTES = 4
# Records are made and encoded with about so many numbers at a time. A record itself counts for a few.
NUMBERS_AT_ONCE, NUMBERS_PER_RECORD = 2**15, 8


def with_records_as_text[Result: Matches](served: Served, result: Result, repeated: bool, settings: Settings) -> Result:
    """Change `result` to look its records up as JSON. If `repeated`, the answer has one for each match."""
    rows, copies = np.unique(result.rows, return_counts=True)
    copies = copies if repeated else np.ones_like(copies)
    sizes = record_sizes(served.index.contents, rows)
    check_answer_size(LEAST_NUMBER_BYTES * int(sizes @ copies), settings)

    texts, total = np.full(len(rows), None), 0
    groups = (sizes + NUMBERS_PER_RECORD).cumsum() // NUMBERS_AT_ONCE
    for places in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(groups)) + 1):
        for place, record in zip(places.tolist(), result.lookups["geometry"](rows[places]), strict=True):
            if record is not None:
                texts[place] = text = Raw(to_json(record))
                total += len(text) * int(copies[place])
        check_answer_size(total, settings)

    def look_up(wanted: NDArray[np.int64]) -> NDArray[Any]:
        return texts[rows.searchsorted(wanted)]

    result.lookups = {**result.lookups, "geometry": look_up}
    return result
