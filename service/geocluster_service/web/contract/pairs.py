"""`POST /index/{name}/pairs`, which the gateway answers before FastAPI is entered."""

from typing import Annotated, Any, NoReturn

import fastapi
from pydantic import Field

from geocluster_core.options import PairOptions
from geocluster_service import packing
from geocluster_service.queries.body import Moment
from geocluster_service.web.contract.common import binary
from geocluster_service.web.contract.query import AnswerHead, Point, Timeout, Where
from geocluster_service.web.contract.shapes import NameInPath, examples
from geocluster_service.web.contract.structs import Strict, optional, request_model
from geocluster_service.web.contract.upload import ShapeRecord

router = fastapi.APIRouter()

EXAMPLES = {"within 6": {"radius": 6, "fields": ["origin", "closest"]}}
PACKED_OPTIONS = binary("The tensor `json`, with the bytes of a `PairQuery`")
PACKED_ANSWER = binary("As for `POST /query`, with `rows` of shape (pairs, 2)")
TWO = Field(min_length=2, max_length=2)


class OwnShapes(Strict):
    """Which pairs of an index's own shapes are wanted."""


PairQuery: Any = request_model("PairQuery", OwnShapes, PairOptions, Moment, where=Where)


class PairAnswer(AnswerHead):
    """Each list has an entry for each pair. The first of its two shapes is the earlier in the index."""

    ids: list[Annotated[list[str | int | None], TWO]]
    distances: list[float]
    origin: list[Point] = optional("If `fields` names it: the nearest point of the first shape")
    closest: list[Point] = optional("If `fields` names it: the nearest point of the second shape")
    properties: list[Annotated[list[dict[str, Any]], TWO]] = optional("If `fields` names it: those of both shapes")
    geometry: list[Annotated[list[ShapeRecord], TWO]] = optional("If `fields` names it: the records of both shapes")


@router.post(
    "/index/{name}/pairs",
    tags=["queries"],
    response_model=PairAnswer,
    response_description="In the format of the request",
    responses={200: {"content": {packing.MEDIA_TYPE: PACKED_ANSWER}}},
    openapi_extra={"requestBody": {"content": {packing.MEDIA_TYPE: PACKED_OPTIONS}}},
)
async def pairs(
    name: NameInPath,
    body: Annotated[PairQuery, fastapi.Body(openapi_examples=examples(EXAMPLES))],
    x_timeout: Timeout = None,
) -> NoReturn:
    """Each pair of the index's own shapes within a radius, once. The query key may call it.

    The example uses the index that the example of `POST /index` builds.
    """
    raise fastapi.HTTPException(404)
