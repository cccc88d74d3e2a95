"""The console's routes. They are not part of the documented API, and change with the page."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import msgspec
import numpy as np
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse
from msgspec import Meta

from geocluster_core.errors import InputError
from geocluster_core.index import Index
from geocluster_core.inspect.levels import clusters_of, lineage, raster, regions_at
from geocluster_core.inspect.survivors import draw_living, living_bounds, rows_in_answers
from geocluster_service.catalog import Served
from geocluster_service.console import FILES
from geocluster_service.http.parameters import decoded
from geocluster_service.packing import MEDIA_TYPE, pack
from geocluster_service.web.routes import TheService

router = APIRouter(include_in_schema=False)

PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
MARKS = 1_500_000

Pixels = Annotated[int, Meta(ge=1, le=1024)]
Vector = list[Annotated[float, Meta(ge=-1e150, le=1e150)]]

# One picture at a time, so that pictures take neither the queries' cores nor much memory.
_painter = ThreadPoolExecutor(1, "console")


class Window(msgspec.Struct):
    """A parallelogram of pixels: a corner and the two sides that leave it."""

    corner: Vector
    across: Vector
    down: Vector
    width: Pixels
    height: Pixels


@router.get("/")
@router.get("/console/{file}")
async def page(request: Request) -> Response:
    if not (file := FILES.get(request.scope["path"])):
        raise HTTPException(404)
    return FileResponse(file, headers=PAGE_HEADERS, media_type=MEDIA_TYPES[file.suffix])


@router.get("/index/{name}/drawing")
async def drawing(service: TheService, name: str) -> Response:
    served = await service.catalog.find(name)
    return Response(await asyncio.wrap_future(_painter.submit(_drawing, served)), media_type=MEDIA_TYPE)


@router.get("/index/{name}/regions")
async def regions(service: TheService, name: str, window: str = "") -> Response:
    asked = decoded(msgspec.json.Decoder(Window).decode, window, "window")
    served = await service.catalog.find(name)
    return Response(await asyncio.wrap_future(_painter.submit(_regions, served, asked)), media_type=MEDIA_TYPE)


def _drawing(served: Served) -> bytes:
    """Corners count from the middle of the bounds, in units of their longest side, to suit float32."""
    index, forest = served.index, served.index.forest
    info = msgspec.structs.replace(index.info, bounds=_bounds(index))
    middle, size = np.mean(info.bounds, axis=0), np.ptp(info.bounds, axis=0).max() or 1.0
    marks, clusters, rows = draw_living(forest, MARKS), clusters_of(forest), rows_in_answers(forest)
    arrays = {"lineage": lineage(forest)}
    for kind in ("dots", "segments", "triangles"):
        corners, pieces = getattr(marks, kind)
        arrays[kind] = ((index.places.back(corners) - middle) / size).astype(np.float32)
        arrays[f"{kind}.rows"], arrays[f"{kind}.clusters"] = rows[pieces], clusters[pieces]
    document = {
        "name": served.name,
        "version": served.version.number,
        "revision": served.revision,
        "job": served.version.job,
        "training": _training(served),
        "info": info,
    }
    levels = len(arrays["lineage"]) if index.contents.has_build and forest.trees else 0
    return pack(document | {"middle": middle, "size": size, "drawn": marks.pieces, "levels": levels}, arrays)


def _bounds(index: Index) -> list[list[float]]:
    """Of the living shapes, in the index's coordinates."""
    return index.places.back(living_bounds(index)).tolist() if index.forest.is_edited else index.info.bounds


def _training(served: Served) -> str | None:
    """Revisions with the same training have the same regions. Edits that replace half of a build leave none."""
    return f"{served.version.job}/{served.version.base}" if served.index.contents.has_build else None


def _regions(served: Served, window: Window) -> bytes:
    vectors, dimensions = (window.corner, window.across, window.down), served.index.info.dimensions
    if any(len(vector) != dimensions for vector in vectors):
        raise InputError(f"window: the index is {dimensions}D")
    corner, across, down = np.array(vectors)
    places = served.index.places.system.to_places(raster(corner, across, down, window.width, window.height))
    return pack({"training": _training(served)}, {"slots": regions_at(served.index.forest, places)})
