"""A query cut into requests, and their answers put back together."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.options import QueryOptions, plain
from geocluster_core.results import Found, Within, on_host
from geocluster_service.packing import pack, unpack


class Question:
    """Points and what is asked of them. The server checks all that depends on the index."""

    def __init__(self, index: str, points: Any, options: QueryOptions, exclude: Any, match: Any) -> None:
        self.points = _as_points(points)
        self._document = {"index": index, "points": [], **msgspec.to_builtins(options)}
        self._exclude = None if exclude is None else self._per_point(exclude, "exclude")
        if not isinstance(match, Mapping | None):
            raise InputError("match must map each property to a list of values")
        self._match = match and {name: self._per_point(match[name], f"match[{name!r}]") for name in match}

    def body(self, chunk: slice) -> bytes:
        per_point = {
            "exclude": self._exclude and self._exclude[chunk],
            "match": self._match and {name: values[chunk] for name, values in self._match.items()},
        }
        return pack(self._document | per_point, {"points": self.points[chunk]})

    def _per_point(self, values: Any, name: str) -> Sequence[Any]:
        try:
            listed = msgspec.to_builtins(list(values) if isinstance(values, range) else values, enc_hook=plain)
        except TypeError as error:
            raise InputError(f"{name}: {error}") from None
        if not isinstance(listed, list | tuple) or len(listed) != len(self.points):
            raise InputError(f"{name} must be a list with one value for each of the {len(self.points)} points")
        return listed


def _as_points(points: Any) -> NDArray[np.float64]:
    try:
        array = on_host(points.detach().double()) if hasattr(points, "detach") else np.asarray(points)
        if array.dtype.kind in "fiuO" and array.ndim in (1, 2):
            return np.atleast_2d(array.astype(np.float64, copy=False)) if len(array) else np.empty((0, 0))
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError("points must be numbers, in shape (n, dimensions)")


def renumber(error: InputError, first: int) -> None:
    """Make a message about a point of one chunk count from the start of the whole query."""
    error.args = (re.sub(r"(?<=^point )\d+", lambda number: str(first + int(number[0])), str(error)),)


class Summary(msgspec.Struct):
    # The build that made the version which answered.
    job: str
    exact: bool
    device: str
    # Ids and perhaps properties, for the distinct rows. They stay as text until they are read.
    labels: dict[str, Raw]


class Answer:
    """What one chunk found."""

    def __init__(self, body: bytes) -> None:
        document, self.columns = unpack(body)
        self.summary = msgspec.json.decode(document, type=Summary)
        self.distinct = self.columns.pop("distinct")


def joined(answers: Sequence[Answer]) -> Found | Within:
    first = answers[0].summary
    distinct = np.concatenate([answer.distinct for answer in answers])
    lookups = {
        name: partial(_look_up, distinct, [bytes(answer.summary.labels[name]) for answer in answers])
        for name in first.labels
    }
    kind: Any = Within if "offsets" in answers[0].columns else Found
    parts = [kind(lookups=lookups, exact=first.exact, device=first.device, **a.columns) for a in answers]
    result: Found | Within = kind.join(parts)
    return result


def _look_up(known: NDArray[Any], texts: list[bytes], rows: NDArray[Any]) -> NDArray[Any]:
    labels = np.fromiter((label for text in texts for label in msgspec.json.decode(text)), object)
    order = known.argsort()
    return labels[order[known[order].searchsorted(rows)]]
