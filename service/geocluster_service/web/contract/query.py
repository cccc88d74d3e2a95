"""`POST /query`, which the gateway answers before FastAPI is entered."""

from typing import Annotated, Any, NoReturn, Self

import fastapi
from fastapi.openapi.models import Example
from pydantic import BaseModel, Field, Json, RootModel, model_validator

from geocluster_core.options import Edges, QueryOptions
from geocluster_core.query.arguments import apart_from_limits
from geocluster_service import packing
from geocluster_service.queries.arrow import ArrowBody
from geocluster_service.queries.body import LIMITS, Body, Moment
from geocluster_service.queries.json import Exclude, Match, Numbers
from geocluster_service.queries.npy import NpyBody
from geocluster_service.web.contract.common import IndexName, binary, header
from geocluster_service.web.contract.structs import Strict, optional, parameters_model, request_model
from geocluster_service.web.contract.upload import Feature, Geometry, GeometryCollection, ShapeRecord

router = fastapi.APIRouter()

Point = Annotated[list[float], Field(min_length=2, max_length=3)]
Vector = Annotated[list[float | None], Field(min_length=2, max_length=3)]
Shape: Any = ShapeRecord | Feature | Geometry | GeometryCollection | None
Timeout = Annotated[float | None, fastapi.Header(ge=0, description="Seconds after which to drop the query")]
Value = str | float | bool | None
AnyOf = Annotated[list[Any], Field(description="Any of these values, which may themselves be lists or objects")]
Bound = Annotated[float | str, Field(description="A number, text, or a time in ISO 8601")]

EXAMPLES = {
    "nearest": {"index": "example", "points": [[4, 1], [1, 8]]},
    "two nearest, with detail": {"index": "example", "points": [[4, 1]], "k": 2, "fields": ["closest"]},
    "filtered": {"index": "example", "points": [[1, 8]], "where": {"lanes": {"gte": 2}}},
    "within a radius": {"index": "example", "points": [[4, 1]], "radius": 3},
    "heading east": {"index": "example", "points": [[4, 1]], "heading": 90, "fields": ["bearing", "side"]},
    "a shape": {
        "index": "example",
        "shapes": [{"type": "LineString", "coordinates": [[0, 8], [1, 9]]}],
        "fields": ["origin", "closest"],
    },
}
NPY, ARROW = NpyBody.media_type.decode(), ArrowBody.media_type.decode()
BINARY_QUERIES = {
    NPY: binary("Numbers of shape (points, dimensions)"),
    ARROW: binary(
        "Columns `x`, `y`, `z` or `lon`, `lat`, or one of any geometries as WKB, WKT or GeoArrow; also `exclude`, "
        "`match.PROPERTY`, `heading`, and `radius` or `max_distance`"
    ),
    packing.MEDIA_TYPE: binary(
        "The tensor `points`, of shape (points, dimensions), and the tensor `json`: "
        "the bytes of a `Query` whose own `points` is `[]`. Shapes go in that JSON, or in the tensors `wkb` and "
        "`offsets`. `heading`, and `radius` or `max_distance`, may be tensors too"
    ),
}
BINARY_ANSWERS = {
    NPY: binary("Records with `row`, `distance` and any `fields`"),
    ARROW: binary("A row for each match with `point`, `rank`, `row`, `id`, `distance` and any `fields`"),
    packing.MEDIA_TYPE: binary(
        "The tensors `rows`, `distances`, any numeric `fields`, and with `radius`, `offsets`. The tensor `json` has "
        "`version`, `revision`, `exact`, `unit` and `labels`: the `ids` and any `properties` or `geometry` of the rows "
        "in the tensor `distinct`"
    ),
}
BINARY_HEADERS = {
    "X-Index-Version": header("Of a binary answer: the version that answered", "integer"),
    "X-Index-Revision": header("Of a binary answer: the revision that answered", "integer"),
    "X-Exact": header("Of a binary answer: whether the search was exact", "boolean"),
    "X-Unit": header("Of a binary answer: the unit of its distances, percent-encoded, if the index has one"),
}


def empty_or_with_a_member(schema: dict[str, Any]) -> None:
    """Say again that an object has no unknown members, in a way that TypeScript holds a call's arguments to.

    It lets any object pass for one whose members are all optional.
    """
    choices = [{"type": "object", "required": [name], "properties": {name: {}}} for name in schema["properties"]]
    schema["allOf"] = [{"anyOf": [*choices, {"type": "object", "maxProperties": 0}]}]


class Comparisons(Strict, json_schema_extra=empty_or_with_a_member):
    """Tests of one property, all of which must hold."""

    eq: Condition = optional("Meets this condition")
    ne: Condition = optional("Does not meet this condition")
    gt: Bound = optional("Above this")
    gte: Bound = optional("At least this")
    lt: Bound = optional("Below this")
    lte: Bound = optional("At most this")
    contains: Value | AnyOf = optional("Is a list that has this value, or one of these")


Condition = Value | AnyOf | Comparisons
Comparisons.model_rebuild()


class Where(RootModel[dict[str, Condition]], strict=True):
    """For each property a value, a list of values or comparisons. All must hold; null matches a missing value.

    A name may be a dotted path into a property. `$id` tests the id, and `$or` takes a list of filters.
    """


class Target(Strict):
    index: IndexName = optional("The index to search", Body.index)


class Parameters(Target):
    heading: float = optional("For every point, in degrees clockwise from north")


class Asking(Target):
    points: list[Point] = optional("On a geographic index, each is [longitude, latitude]")
    shapes: list[Shape] = optional(
        "In place of `points`: records, GeoJSON geometries or features. Null matches nothing"
    )
    edges: Edges | None = optional("How the vertices of `shapes` are joined on the Earth, if not as the index's are")
    exclude: Exclude | None = optional("For each point or shape, an id or a list of ids to leave out")
    match: Match | None = optional("For each property, the value that it must have for each point or shape")
    heading: float | Numbers | None = optional(
        "Degrees clockwise from north, for all points or for each. Only lines that run that way match"
    )


WithOptions: Any = request_model("WithOptions", Asking, QueryOptions, Moment, where=Where)
QueryParameters: Any = parameters_model("QueryParameters", Parameters, QueryOptions, Moment, where=Json[Where])


class Query(WithOptions):  # type: ignore[misc]
    """Either points or shapes, and what to ask of each."""

    radius: float | list[float] | None = optional("Return every shape this near, in place of k; for all, or for each")
    max_distance: float | Numbers | None = optional("Leave out shapes further than this; for all, or for each")

    @model_validator(mode="after")
    def check(self) -> Self:
        """In place of the base's, which knows only limits that are one number."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        if ("points" in given) == ("shapes" in given) or {"points", "edges"} <= given.keys():
            raise ValueError("give either points, or shapes and perhaps their edges")
        if self.oneway is not None and self.heading is None:
            raise ValueError("oneway applies only with heading")
        if isinstance(self.max_distance, list) and (self.radius is not None or self.contains):
            raise ValueError("max_distance goes with neither radius nor contains")
        options = {name: given[name] for name in QueryOptions.__struct_fields__ if name in given}
        for name in LIMITS:
            options = apart_from_limits(options, name)[0]
        QueryOptions(**options)
        return self


class AnswerHead(BaseModel):
    index: str
    version: int
    revision: int = Field(description="How many edits the version had taken when it answered")
    exact: bool
    unit: str | None = Field(description="That of the distances, such as metre, if the index has a CRS")


class Answer(AnswerHead):
    """One list for each point or shape, nearest first, and shorter when fewer shapes match."""

    ids: list[list[str | int | None]]
    distances: list[list[float]]
    closest: list[list[Point]] = optional("If `fields` names it: the nearest point of the shape")
    origin: list[list[Point]] = optional("If `fields` names it: the nearest point of the query's own shape")
    part: list[list[int]] = optional("If `fields` names it: the segment or face; -1 inside")
    along: list[list[float | None]] = optional("If `fields` names it: the length of line before the closest point")
    bearing: list[list[float | None]] = optional("If `fields` names it: the line's direction as drawn, in degrees")
    side: list[list[int]] = optional("If `fields` names it: 1 to the line's left, -1 to its right, or 0")
    normal: list[list[Vector]] = optional("If `fields` names it: that of the surface; nulls if it has none")
    barycentric: list[list[Vector]] = optional("If `fields` names it: the weights of the face's corners, or nulls")
    properties: list[list[dict[str, Any]]] = optional("If `fields` names it: those that the shape was given")
    geometry: list[list[ShapeRecord]] = optional("If `fields` names it: the shape's record")


@router.post(
    "/query",
    tags=["queries"],
    response_model=Answer,
    response_description="In the format of the request",
    responses={200: {"content": BINARY_ANSWERS, "headers": BINARY_HEADERS}},
    openapi_extra={"requestBody": {"content": BINARY_QUERIES}},
)
async def query(
    body: Annotated[Query, fastapi.Body(openapi_examples={name: Example(value=v) for name, v in EXAMPLES.items()})],
    parameters: Annotated[QueryParameters, fastapi.Query()],
    x_timeout: Timeout = None,
) -> NoReturn:
    """The nearest shapes to each point or shape. An npy or Arrow body has its options in the query string.

    The examples use the index that the example of `POST /index` builds.
    """
    raise fastapi.HTTPException(404)
