"""A query cut into requests, and their answers put back together."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from geocluster_core.options import QueryOptions
from geocluster_core.query.arguments import as_points, per_point
from geocluster_core.results import Found, Within, on_host
from geocluster_service.packing import pack, unpack


class Question:
    """Points and what is asked of them. The server checks all that depends on the index."""

    def __init__(self, index: str, points: Any, options: QueryOptions, exclude: Any, match: Any) -> None:
        self.points = on_host(as_points(points, None))
        self._document = {"index": index, "points": [], **msgspec.to_builtins(options)}
        self._given = per_point(len(self.points), exclude, match)

    def body(self, chunk: slice, moment: Mapping[str, Any]) -> bytes:
        """`moment` says which revision is to answer."""
        exclude, match, *_ = self._given
        values = {"exclude": exclude and exclude[chunk], "match": {name: match[name][chunk] for name in match} or None}
        return pack({**self._document, **values, **moment}, {"points": self.points[chunk]})


class Summary(msgspec.Struct):
    # The build that made the version which answered.
    job: str
    version: int
    revision: int
    exact: bool
    device: str
    # Ids and perhaps properties, for the distinct rows. They stay as text until they are read.
    labels: dict[str, Raw]
    unit: str | None = None


class Reply:
    """What one chunk found."""

    def __init__(self, body: bytes) -> None:
        document, self.columns = unpack(body)
        self.summary = msgspec.json.decode(document, type=Summary)
        self.distinct = self.columns.pop("distinct")


def joined(answers: Sequence[Reply]) -> Found | Within:
    first = answers[0].summary
    distinct = np.concatenate([answer.distinct for answer in answers])
    lookups = {
        name: partial(_look_up, distinct, [bytes(answer.summary.labels[name]) for answer in answers])
        for name in first.labels
    }
    kind: Any = Within if "offsets" in answers[0].columns else Found
    shared = {"exact": first.exact, "device": first.device, "unit": first.unit, "revision": first.revision}
    parts = [kind(lookups=lookups, **shared, **answer.columns) for answer in answers]
    result: Found | Within = kind.join(parts)
    return result


def _look_up(known: NDArray[Any], texts: list[bytes], rows: NDArray[Any]) -> NDArray[Any]:
    labels = np.fromiter((label for text in texts for label in msgspec.json.decode(text)), object)
    order = known.argsort()
    return labels[order[known[order].searchsorted(rows)]]
