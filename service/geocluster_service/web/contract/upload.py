"""`POST /index`, whose own route streams the body to disk where FastAPI would read it into memory."""

from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal, NoReturn, get_args

import fastapi
from fastapi.openapi.models import Example
from pydantic import BaseModel, ConfigDict, Field, create_model

from geocluster_core.io.options import ReadOptions
from geocluster_core.options import BuildOptions
from geocluster_core.shapes.records import AnyPart, AnyRecord, Part, Record
from geocluster_service.states import Job
from geocluster_service.web.contract.common import IndexName, binary, header, referring_to
from geocluster_service.web.contract.structs import Strict, parameters_model, request_model, response_model
from geocluster_service.web.upload import UploadOptions

router = fastapi.APIRouter()

OPTIONS = UploadOptions, BuildOptions, ReadOptions
EXAMPLE = {
    "name": "example",
    "shapes": [
        {"type": "polyline", "id": "road", "points": [[0, 0], [10, 0], [10, 10]], "properties": {"lanes": 2}},
        {"type": "segment", "id": "path", "a": [0, 5], "b": [5, 10]},
    ],
}


def record_model(record: type[Record | Part], suffix: str, **narrower: Any) -> Any:
    tag: Any = Literal[record.__struct_config__.tag]
    return request_model(
        record.__name__ + suffix, create_model("Tagged", __base__=Strict, type=tag), record, **narrower
    )


def one_of(records: Any, suffix: str, **narrower: Any) -> Any:
    """The models of a union of structs, told apart by `type`."""
    models = (record_model(record, suffix, **narrower) for record in get_args(records))
    return Annotated[reduce(or_, models), Field(discriminator="type")]


ShapePart: Any = one_of(AnyPart, "")
ShapeRecord: Any = one_of(AnyRecord, "Record", parts=list[ShapePart])


class GeoJson(BaseModel):
    """GeoJSON allows members of any name."""

    model_config = ConfigDict(strict=True)


class Geometry(GeoJson):
    type: Literal["Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon"]
    coordinates: list[Any]


class GeometryCollection(GeoJson):
    type: Literal["GeometryCollection"]
    geometries: list[Geometry | GeometryCollection]


class Feature(GeoJson):
    type: Literal["Feature"]
    geometry: Geometry | GeometryCollection | None
    id: str | float | None = None
    properties: dict[str, Any] | None = None


class FeatureCollection(GeoJson):
    """GeoJSON, whose options go in the query string."""

    type: Literal["FeatureCollection"]
    features: list[Feature]


class Records(Strict):
    """Shape records, and how to build their index."""

    shapes: list[ShapeRecord | None] = Field(description="All 2D or all 3D. A null keeps its row and never matches")


class Form(BaseModel):
    """Options may be further fields, or go in the query string."""

    # They are not listed, because the docs page would fill each with a sample value and send it.
    file: str = Field(description="Its name gives the format", json_schema_extra={"format": "binary"})


Upload: Any = request_model("Upload", Records, *OPTIONS, name=IndexName)
UploadParameters: Any = parameters_model("UploadParameters", Strict, *OPTIONS, name=IndexName)

OTHER_BODIES = {
    "application/geo+json": referring_to(FeatureCollection),
    "application/octet-stream": binary("A file of shapes or an index file, as `format` says"),
    "multipart/form-data": {"schema": Form.model_json_schema()},
}


@router.post(
    "/index",
    tags=["indexes"],
    status_code=202,
    response_model=response_model(Job),
    response_description="On disk and queued",
    responses={
        201: {
            "model": response_model(Job),
            "description": "Built and serving",
            "headers": {"Location": header("The index's path")},
        },
        202: {"headers": {"Location": header("The job's path")}},
    },
    openapi_extra={"requestBody": {"content": OTHER_BODIES}},
)
async def create_index(
    body: Annotated[Upload | FeatureCollection, fastapi.Body(openapi_examples={"records": Example(value=EXAMPLE)})],
    parameters: Annotated[UploadParameters, fastapi.Query()],
) -> NoReturn:
    """Build an index from shape records, GeoJSON or a file, sent raw or as a form.

    With `format=gci`, restore an index file. The query string overrides the options in a body.
    """
    raise fastapi.HTTPException(404)
