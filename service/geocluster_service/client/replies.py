"""The answers to a query's chunks, put back together."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from geocluster_core.results import Found, Pairs, Within
from geocluster_service.packing import unpack


class Summary(msgspec.Struct):
    # The build that made the version which answered.
    job: str
    version: int
    revision: int
    exact: bool
    device: str
    # Ids, and perhaps properties and records, for the distinct rows. They stay as text until they are read.
    labels: dict[str, Raw]
    unit: str | None = None


class Reply:
    """What one chunk found."""

    def __init__(self, body: bytes) -> None:
        document, self.columns = unpack(body)
        self.summary = msgspec.json.decode(document, type=Summary)
        self.distinct = self.columns.pop("distinct")


def joined(answers: Sequence[Reply]) -> Found | Within:
    kind: Any = Within if "offsets" in answers[0].columns else Found
    shared = _shared(answers)
    result: Found | Within = kind.join([kind(**shared, **answer.columns) for answer in answers])
    return result


def pairs_in(answer: Reply) -> Pairs:
    members: dict[str, Any] = _shared([answer]) | answer.columns
    return Pairs(**members)


def _shared(answers: Sequence[Reply]) -> dict[str, Any]:
    """All of a result but its columns."""
    first = answers[0].summary
    distinct = np.concatenate([answer.distinct for answer in answers])
    lookups = {
        name: partial(_look_up, distinct, [bytes(answer.summary.labels[name]) for answer in answers])
        for name in first.labels
    }
    return {"lookups": lookups} | {name: getattr(first, name) for name in ("exact", "device", "unit", "revision")}


def _look_up(known: NDArray[Any], texts: list[bytes], rows: NDArray[Any]) -> NDArray[Any]:
    labels = np.fromiter((label for text in texts for label in msgspec.json.decode(text)), object)
    order = known.argsort()
    return labels[order[known[order].searchsorted(rows)]]
