"""`POST /query`, which the gateway answers before FastAPI is entered."""

from typing import Annotated, Any, NoReturn

import fastapi
from fastapi.openapi.models import Example
from pydantic import BaseModel, Field, Json, RootModel

from geocluster_core.options import QueryOptions
from geocluster_service import packing
from geocluster_service.queries.arrow import ArrowBody
from geocluster_service.queries.body import Body, Moment
from geocluster_service.queries.json import Exclude, Match
from geocluster_service.queries.npy import NpyBody
from geocluster_service.web.contract.common import IndexName, binary, header
from geocluster_service.web.contract.structs import Strict, optional, parameters_model, request_model

router = fastapi.APIRouter()

Point = Annotated[list[float], Field(min_length=2, max_length=3)]
Value = str | float | bool | None
AnyOf = Annotated[list[Any], Field(description="Any of these values, which may themselves be lists or objects")]
Bound = Annotated[float | str, Field(description="A number, text, or a time in ISO 8601")]

EXAMPLES = {
    "nearest": {"index": "example", "points": [[4, 1], [1, 8]]},
    "two nearest, with detail": {"index": "example", "points": [[4, 1]], "k": 2, "fields": ["closest"]},
    "filtered": {"index": "example", "points": [[1, 8]], "where": {"lanes": {"gte": 2}}},
    "within a radius": {"index": "example", "points": [[4, 1]], "radius": 3},
}
NPY, ARROW = NpyBody.media_type.decode(), ArrowBody.media_type.decode()
BINARY_QUERIES = {
    NPY: binary("Numbers of shape (points, dimensions)"),
    ARROW: binary("Columns `x`, `y`, `z` or `lon`, `lat`, or one of geometries; also `exclude` and `match.PROPERTY`"),
    packing.MEDIA_TYPE: binary(
        "The tensor `points`, of shape (points, dimensions), and the tensor `json`: "
        "the bytes of a `Query` whose own `points` is `[]`"
    ),
}
BINARY_ANSWERS = {
    NPY: binary("Records with `row`, `distance` and any `fields`"),
    ARROW: binary("A row for each match with `point`, `rank`, `row`, `id`, `distance` and any `fields`"),
    packing.MEDIA_TYPE: binary(
        "The tensors `rows`, `distances`, any numeric `fields`, and with `radius`, `offsets`. The tensor `json` has "
        "`version`, `revision`, `exact`, `unit` and `labels`: the `ids` and any `properties` of the rows in the "
        "tensor `distinct`"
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

    eq: "Condition" = optional("Meets this condition")
    ne: "Condition" = optional("Does not meet this condition")
    gt: Bound = optional("Above this")
    gte: Bound = optional("At least this")
    lt: Bound = optional("Below this")
    lte: Bound = optional("At most this")


Condition = Value | AnyOf | Comparisons
Comparisons.model_rebuild()


class Where(RootModel[dict[str, Condition]], strict=True):
    """For each property a value, a list of values or comparisons. All must hold; null matches a missing value."""


class Target(Strict):
    index: IndexName = optional("The index to search", Body.index)


class Points(Target):
    """Points, and what to ask of each."""

    points: list[Point] = Field(description="On a geographic index, each is [longitude, latitude]")
    exclude: Exclude | None = optional("For each point, an id to leave out")
    match: Match | None = optional("For each property, the value that it must have for each point")


Query: Any = request_model("Query", Points, QueryOptions, Moment, where=Where)
QueryParameters: Any = parameters_model("QueryParameters", Target, QueryOptions, Moment, where=Json[Where])


class Answer(BaseModel):
    """One list for each point, nearest first, and shorter when fewer shapes match."""

    index: str
    version: int
    revision: int = Field(description="How many edits the version had taken when it answered")
    exact: bool
    unit: str | None = Field(description="That of the distances, such as metre, if the index has a CRS")
    ids: list[list[str | int | None]]
    distances: list[list[float]]
    closest: list[list[Point]] = optional("If `fields` names it: the nearest point of the shape")
    part: list[list[int]] = optional("If `fields` names it: the segment or face; -1 inside")
    along: list[list[float | None]] = optional("If `fields` names it: the length of line before the closest point")
    properties: list[list[dict[str, Any]]] = optional("If `fields` names it: those that the shape was given")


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
    x_timeout: Annotated[float | None, fastapi.Header(description="Seconds after which to drop the query")] = None,
) -> NoReturn:
    """The nearest shapes to each point. An npy or Arrow body has its options in the query string.

    The examples use the index that the example of `POST /index` builds.
    """
    raise fastapi.HTTPException(404)
