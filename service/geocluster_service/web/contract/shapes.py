"""The four calls that edit, which the gateway answers before FastAPI is entered, and shapes as they are read back."""

from typing import Annotated, Any, NoReturn

import fastapi
from fastapi.openapi.models import Example
from pydantic import Field, create_model

from geocluster_core.results import Page
from geocluster_core.shapes.labels import Id
from geocluster_service import arrow_streams
from geocluster_service.edits.changes import Document, Patch
from geocluster_service.live.endpoint import EditOptions, NewProperties
from geocluster_service.states import Edited
from geocluster_service.web.contract.common import binary
from geocluster_service.web.contract.structs import Strict, parameters_model, request_model, response_model
from geocluster_service.web.contract.upload import EXAMPLE, Feature, Geometry, GeometryCollection, ShapeRecord

router = fastapi.APIRouter(tags=["shapes"])


def examples(values: dict[str, Any]) -> dict[str, Example]:
    return {name: Example(value=value) for name, value in values.items()}


# Each works after those before it, and together they leave the example of `POST /index` as it was.
EDITS = {
    "records": {"put": [{"type": "point", "id": "depot", "at": [20, 20], "properties": {"open": True}}]},
    "features, for an hour": {
        "put": [{"type": "Feature", "id": "van", "geometry": {"type": "Point", "coordinates": [20, 15]}}],
        "ttl": 3600,
    },
    "delete and patch": {"delete": ["van"], "patch": [{"id": "depot", "properties": {"bays": 4}}]},
}
SHAPES = {
    "record": {"type": "ball", "center": [20, 20], "radius": 2, "properties": {"open": True}},
    "feature": {"type": "Feature", "geometry": {"type": "Point", "coordinates": [21, 20]}, "properties": {"bays": 4}},
}
PATCHES = {"one property": {"properties": {"open": False}}}
TABLE = binary(
    "Points to put: columns `x`, `y`, `z` or `lon`, `lat`, or one of geometries; `id`; and properties in the others"
)

NameInPath = Annotated[str, fastapi.Path(openapi_examples=examples({"example": EXAMPLE["name"]}))]
IdInPath = Annotated[
    str,
    fastapi.Path(
        description="Digits name the text or the integer that a shape has, or else the sort that the first shape has",
        openapi_examples=examples({"depot": "depot"}),
    ),
]
Timeout = Annotated[float | None, fastapi.Header(description="Seconds after which to drop an edit that still waits")]


class Changes(Strict):
    """Changes that are made all together, or not at all."""


class OfOneShape(Strict):
    """Properties to set. The others stay."""


ShapePatch: Any = request_model("ShapePatch", OfOneShape, Patch)
Properties: Any = request_model("Properties", OfOneShape, NewProperties)
Edit: Any = request_model(
    "Edit",
    Changes,
    Document,
    put=Annotated[list[ShapeRecord | Feature | None], Field(description="They replace any shapes with the same ids")],
    delete=Annotated[list[Id], Field(description="Ids to remove, if they are there")],
    patch=Annotated[list[ShapePatch], Field(description="Each id must be there")],
)
EditParameters: Any = parameters_model("EditParameters", Strict, EditOptions)
OneShape: Any = ShapeRecord | Feature | Geometry | GeometryCollection
ShapePage: Any = create_model(
    "ShapePage",
    __base__=response_model(Page),
    __doc__=Page.__doc__,
    shapes=list[ShapeRecord],
    version=int,
    revision=int,
)

Parameters = Annotated[EditParameters, fastapi.Query()]
ACKNOWLEDGED: dict[str, Any] = {
    "response_model": response_model(Edited),
    "response_description": "On disk, and served by this server",
}


@router.post(
    "/index/{name}/shapes",
    openapi_extra={"requestBody": {"content": {arrow_streams.MEDIA_TYPE.decode(): TABLE}}},
    **ACKNOWLEDGED,
)
async def edit_shapes(
    name: NameInPath,
    body: Annotated[Edit, fastapi.Body(openapi_examples=examples(EDITS))],
    parameters: Parameters,
    x_timeout: Timeout = None,
) -> NoReturn:
    """Put, delete and patch shapes as one revision. The query string overrides the options in a body.

    The examples use the index that the example of `POST /index` builds.
    """
    raise fastapi.HTTPException(404)


@router.put("/index/{name}/shapes/{id}", **ACKNOWLEDGED)
async def put_shape(
    name: NameInPath,
    id: IdInPath,
    body: Annotated[OneShape, fastapi.Body(openapi_examples=examples(SHAPES))],
    parameters: Parameters,
    x_timeout: Timeout = None,
) -> NoReturn:
    """Add or replace one shape: a record, a GeoJSON feature or a geometry. An id in the body must be the path's."""
    raise fastapi.HTTPException(404)


@router.patch("/index/{name}/shapes/{id}", **ACKNOWLEDGED)
async def patch_shape(
    name: NameInPath,
    id: IdInPath,
    body: Annotated[Properties, fastapi.Body(openapi_examples=examples(PATCHES))],
    parameters: Parameters,
    x_timeout: Timeout = None,
) -> NoReturn:
    """Set some properties of one shape, or renew its `ttl`. It is a 404 if no shape has the id."""
    raise fastapi.HTTPException(404)


@router.delete("/index/{name}/shapes/{id}", **ACKNOWLEDGED)
async def delete_shape(name: NameInPath, id: IdInPath, x_timeout: Timeout = None) -> NoReturn:
    """Remove one shape. It is a 404 if no shape has the id."""
    raise fastapi.HTTPException(404)
