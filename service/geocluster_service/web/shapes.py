"""Reading shapes back. The gateway answers the calls that change them."""

import asyncio
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Response
from msgspec.structs import asdict
from pydantic import BaseModel, Field
from starlette.convertors import PathConvertor, register_url_convertor

from geocluster_core.errors import InputError, LimitError
from geocluster_core.index import Index
from geocluster_core.results import Page
from geocluster_core.shapes.labels import Id
from geocluster_service.edits.proposals import unknown_shape
from geocluster_service.http.parameters import decoded
from geocluster_service.live.endpoint import id_in_path
from geocluster_service.queries.body import check_answer_size
from geocluster_service.service import Service
from geocluster_service.states import MAX_PAGE
from geocluster_service.web.contract.shapes import IdInPath, NameInPath, ShapePage
from geocluster_service.web.contract.structs import optional
from geocluster_service.web.contract.upload import ShapeRecord
from geocluster_service.web.routes import TheService, json_response

router = APIRouter()


class AnyText(PathConvertor):
    """An id may hold slashes and line breaks."""

    regex = "(?s:.+)"


register_url_convertor("any_text", AnyText())


class Listing(BaseModel, extra="forbid"):
    bbox: str = optional("Only shapes that meet this box: its low corner and then its high, with commas between")
    where: str = optional("Only shapes that pass this filter, which is JSON as in a query")
    ids: str = optional("In place of the others: a JSON list of the ids to get")
    limit: int = Field(1000, ge=1, le=MAX_PAGE, description="The most shapes in the page")
    after: str = optional("The `next` of the page before")


@router.get("/index/{name}/shapes", tags=["shapes"], response_model=ShapePage)
async def list_shapes(service: TheService, name: NameInPath, asked: Annotated[Listing, Query()]) -> Response:
    """A page of shapes, in the order of their ids."""
    served = await service.catalog.find(name)

    def answer() -> Response:
        page = _page(served.index, asked)
        return _limited(service, {"version": served.version.number, "revision": served.revision, **asdict(page)})

    return await asyncio.to_thread(answer)


@router.get("/index/{name}/shapes/{id:any_text}", tags=["shapes"], response_model=ShapeRecord)
async def get_shape(service: TheService, name: NameInPath, id: IdInPath) -> Response:
    """One shape, as a record that can be put again."""
    index = (await service.catalog.find(name)).index

    def answer() -> Response:
        if (record := index.get([id_ := id_in_path(index, id)])[0]) is None:
            raise unknown_shape(id_)
        return _limited(service, record)

    return await asyncio.to_thread(answer)


def _page(index: Index, asked: Listing) -> Page:
    if asked.ids is not None:
        if asked.bbox or asked.where or asked.after:
            raise InputError("`ids` cannot go with `bbox`, `where` or `after`")
        ids = decoded(msgspec.json.Decoder(list[Id]).decode, asked.ids, "ids")
        if len(ids) > MAX_PAGE:
            raise LimitError(f"a page has at most {MAX_PAGE:,} shapes")
        return Page([record for record in index.get(dict.fromkeys(ids).keys()) if record], None)
    where = decoded(msgspec.json.decode, asked.where, "where") if asked.where else None
    return index.shapes(asked.bbox.split(",") if asked.bbox else None, where, asked.limit, asked.after)


def _limited(service: Service, content: Any) -> Response:
    response = json_response(content)
    check_answer_size(len(response.body), service.settings)
    return response
