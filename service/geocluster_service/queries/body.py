"""What the kinds of query body have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from io import BytesIO
from types import MappingProxyType
from typing import Annotated, Any, ClassVar

import msgspec
from numpy.typing import NDArray

from geocluster_core.errors import InputError, LimitError
from geocluster_core.options import Options, QueryOptions
from geocluster_core.query.arguments import apart_from_limits
from geocluster_core.query.request import Request
from geocluster_core.results import IndexInfo
from geocluster_service.catalog import Served
from geocluster_service.http.parameters import decoded, from_query_string
from geocluster_service.queries.batcher import BATCH_RESULTS, Share
from geocluster_service.queries.shapes import QueryShapes
from geocluster_service.settings import Settings

Number = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Moment(Options, frozen=True, kw_only=True):
    """Which revision answers. By default it is the latest that the server has."""

    min_revision: Annotated[Number, msgspec.Meta(description="Wait until the server has this edit")] | None = None
    revision: Annotated[Number, msgspec.Meta(description="Answer from just this revision, or 409")] | None = None
    version: Annotated[Number, msgspec.Meta(description="The version that those two count on")] | None = None
    hold: Annotated[bool, msgspec.Meta(description="Keep the revision that answers, for further queries")] = False


MOMENT_FIELDS = frozenset(Moment.__struct_fields__)
# The options that may have a value for each point.
LIMITS = ("radius", "max_distance")
LOOKED_UP = frozenset(["properties", "geometry"])

_decode_heading = msgspec.json.Decoder(float).decode


class Body(ABC):
    """A body opened just far enough to admit it: its points or shapes are counted and not yet converted."""

    media_type: ClassVar[bytes]
    # Whether the answer has a shape's record for each of its matches, rather than once.
    repeats_labels: ClassVar[bool] = True
    index = "default"
    options = QueryOptions()
    moment: Moment | None = None
    count = 0
    # In place of points.
    shapes: QueryShapes | None = None
    # The query string's, which is for every point.
    heading: float | None = None
    # Values for each point, as they were sent.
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
            if "heading" in values:
                self.heading = decoded(_decode_heading, values.pop("heading"), "heading")
            self.options = QueryOptions.parse(values, strict=False)
        self.open(body)

    @property
    def is_light(self) -> bool:
        """Whether converting it is surely quick. The first use of a filter, property, CRS or shape is not."""
        options = self.options
        return self.count <= BATCH_RESULTS and not (
            self.per_point
            or self.shapes
            or options.where
            or options.crs
            or options.oneway
            or (options.fields and LOOKED_UP.intersection(options.fields))
        )

    def prepare(self, served: Served) -> Request:
        """Convert and validate the points or shapes."""
        info, values = served.version.info, self._per_point_values() if self.per_point else {}
        if self.heading is not None:
            values.setdefault("heading", self.heading)
        if self.shapes is None:
            return served.index.prepare(self.points(info), self.options, **values)
        return self.shapes.prepare(served, self.options, values)

    def expect_limits(self, names: Collection[str]) -> None:
        """Those of `LIMITS` that are among `names` come with a value for each point."""
        for name in (name for name in LIMITS if name in names):
            if name == "max_distance" and self.options.radius is not None:
                raise InputError("`radius` and `contains` return every shape in reach: leave out `max_distance`")
            given = msgspec.to_builtins(self.options) | {name: ()}
            self.options = QueryOptions.parse(apart_from_limits(given, name)[0])

    @abstractmethod
    def open(self, body: bytes) -> None:
        """Set `count`, and the index and options if the body has them."""

    @abstractmethod
    def points(self, info: IndexInfo) -> NDArray[Any]:
        """The points as an array."""

    def values_of(self, name: str, given: Any) -> Any:
        """One entry of `per_point`, as `Index.prepare` takes it."""
        return given

    def _per_point_values(self) -> dict[str, Any]:
        return {
            "limits" if name in LIMITS else name: self.values_of(name, given) for name, given in self.per_point.items()
        }

    @abstractmethod
    def encode(self, served: Served, answer: Share) -> bytes | memoryview:
        """The response's body."""


def check_answer_size(size: int, settings: Settings) -> None:
    if size > (limit := settings.max_answer_bytes):
        raise LimitError(f"the answer is larger than {limit:,} bytes (max_answer_bytes)")


def text_of(pieces: Iterable[bytes], settings: Settings) -> memoryview:
    """An answer's pieces, joined unless they pass the limit."""
    text = BytesIO()
    for piece in pieces:
        text.write(piece)
        check_answer_size(text.tell(), settings)
    return text.getbuffer()
