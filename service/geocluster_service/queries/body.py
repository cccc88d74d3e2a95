"""What the kinds of query body have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import LimitError
from geocluster_core.options import Options, QueryOptions
from geocluster_core.query.request import Request
from geocluster_core.results import IndexInfo
from geocluster_service.catalog import Served
from geocluster_service.http.parameters import decoded, from_query_string
from geocluster_service.queries.batcher import BATCH_RESULTS, Share
from geocluster_service.settings import Settings

Number = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Moment(Options, frozen=True, kw_only=True):
    """Which revision answers. By default it is the latest that the server has."""

    min_revision: Annotated[Number, msgspec.Meta(description="Wait until the server has this edit")] | None = None
    revision: Annotated[Number, msgspec.Meta(description="Answer from just this revision, or 409")] | None = None
    version: Annotated[Number, msgspec.Meta(description="The version that those two count on")] | None = None
    hold: Annotated[bool, msgspec.Meta(description="Keep the revision that answers, for further queries")] = False


MOMENT_FIELDS = frozenset(Moment.__struct_fields__)


class Body(ABC):
    """A body opened just far enough to admit it: its points are counted and not yet converted."""

    media_type: ClassVar[bytes]
    index = "default"
    options = QueryOptions()
    moment: Moment | None = None
    count = 0
    # `exclude` and `match` as they were sent.
    per_point: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, body: bytes, query_string: bytes, settings: Settings) -> None:
        self.settings = settings
        if query_string:
            values: dict[str, Any] = from_query_string(query_string)
            self.index = values.pop("index", self.index)
            if moment := {name: values.pop(name) for name in MOMENT_FIELDS.intersection(values)}:
                self.moment = Moment.parse(moment, strict=False)
            if "fields" in values:
                values["fields"] = values["fields"].split(",")
            if "where" in values:
                values["where"] = decoded(msgspec.json.decode, values["where"], "where")
            self.options = QueryOptions.parse(values, strict=False)
        self.open(body)

    @property
    def is_light(self) -> bool:
        """Whether converting it is surely quick. The first use of a filter, property or CRS is not."""
        options = self.options
        return self.count <= BATCH_RESULTS and not (
            self.per_point or options.where or options.crs or "properties" in options.fields
        )

    def prepare(self, served: Served) -> Request:
        """Convert and validate the points."""
        return served.index.prepare(self.points(served.version.info), self.options, **self.per_point_values())

    @abstractmethod
    def open(self, body: bytes) -> None:
        """Set `count`, and the index and options if the body has them."""

    @abstractmethod
    def points(self, info: IndexInfo) -> NDArray[np.float64]:
        """The points as an array."""

    def per_point_values(self) -> dict[str, Any]:
        """`exclude` and `match` as `Index.prepare` takes them."""
        return {}

    @abstractmethod
    def encode(self, served: Served, answer: Share) -> bytes | memoryview:
        """The response's body."""


def check_answer_size(size: int, settings: Settings) -> None:
    if size > (limit := settings.max_answer_bytes):
        raise LimitError(f"the answer is larger than {limit:,} bytes (max_answer_bytes)")
