"""What several operations say alike."""

from typing import Annotated, Any

from fastapi import Security
from fastapi.security import HTTPBearer
from pydantic import Field

from geocluster_service.folder import NAME
from geocluster_service.problems import MEDIA_TYPE, Problem

Json = dict[str, Any]
IndexName = Annotated[str, Field(pattern=f"^{NAME.pattern}$")]

# The gateway checks the key. This only puts it in the document.
KEY = Security(HTTPBearer(scheme_name="key", description="Needed if the server has a key", auto_error=False))


def referring_to(model: type) -> Json:
    """A body of a model that is in the document already. FastAPI gives a model only the media type of JSON."""
    return {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}


def binary(description: str) -> Json:
    return {"schema": {"type": "string", "format": "binary", "description": description}}


def header(description: str, json_type: str = "string") -> Json:
    return {"description": description, "schema": {"type": json_type}}


FAILURE: dict[int | str, Json] = {
    "default": {"description": "A problem, with a stable code", "content": {MEDIA_TYPE: referring_to(Problem)}}
}
