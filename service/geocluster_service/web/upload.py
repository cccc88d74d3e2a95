"""From the body of `POST /index` to an accepted job. Files are read by the build process."""

import asyncio
import mmap
import os
import re
import shutil
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
from msgspec import Meta, Raw
from msgspec.structs import asdict
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from geocluster_core.errors import InputError
from geocluster_core.io import read_shapes
from geocluster_core.io.options import SOURCE_FORMATS, ReadOptions, format_of, is_index_file, refuse_beside_index_file
from geocluster_core.options import BuildOptions, Options
from geocluster_service.builds.jobs import UPLOAD, Order
from geocluster_service.builds.local import check_successor
from geocluster_service.folder import check_name
from geocluster_service.http.exchange import Exchange
from geocluster_service.http.parameters import (
    BYTE_ORDER_MARK,
    NOT_FINITE,
    check_option_bytes,
    decoded,
    from_query_string,
    members,
    without_nan,
)
from geocluster_service.problems import RefusalError
from geocluster_service.service import Service
from geocluster_service.states import Job
from geocluster_service.store import Store

CHECKED_BYTES = 2**15
JSON_LINES = re.compile(rb"\s*+\{[^\n]*+(?:(?<=\})|(?<=\}\r))\s++\{")
FORMATS_BY_TYPE = {
    b"application/geo+json": "geojson",
    b"application/geopackage+sqlite3": "gpkg",
    b"application/vnd.apache.parquet": "parquet",
    b"application/x-ndjson": "jsonl",
    b"application/x-npy": "npy",
    b"application/zip": "zip",
    b"model/gltf-binary": "glb",
    b"model/gltf+json": "gltf",
    b"application/vnd.las": "las",
    b"application/vnd.laszip": "laz",
    b"model/obj": "obj",
    b"model/stl": "stl",
    b"text/csv": "csv",
}


class UploadOptions(Options, frozen=True, kw_only=True):
    """The options of an upload, beside those for reading and building."""

    name: Annotated[str, Meta(description="The index; an existing one gets a new version")] = "default"
    format: Annotated[str, Meta(description=f"One of {', '.join(SOURCE_FORMATS)}")] | None = None
    wait: Annotated[bool, Meta(description="Answer 201 once the index serves, not 202 at once")] = False
    dimensions: Annotated[int, Meta(ge=2, le=3, description="Of a new index with no shapes; 2 if left out")] | None = (
        None
    )


class Records(msgspec.Struct):
    shapes: Raw = Raw()
    # Only GeoJSON has this, and its other members are not options.
    type: Raw = Raw()


async def accept(service: Service, exchange: Exchange) -> tuple[Job, UploadOptions]:
    """Spool the body to disk and queue its build."""
    limit = service.settings.max_upload_bytes
    exchange.check_size(limit, "max_upload_bytes")
    given = from_query_string(exchange.scope["query_string"])
    sort_options(given)
    with await asyncio.to_thread(service.jobs.reserve, service.settings.max_jobs) as job_folder:
        try:
            path = job_folder.path / UPLOAD
            implied = await spool(exchange, limit, path)
            options, order = await asyncio.to_thread(make_order, service.store, path, implied | given)
        except BaseException:
            job_folder.discard()
            raise
        request_id = exchange.id.decode()
        job = await asyncio.to_thread(service.jobs.accept, job_folder, options.name, order, request_id)
    await asyncio.to_thread(service.bus.offer)
    return job, options


async def spool(exchange: Exchange, limit: int, path: Path) -> dict[str, str]:
    """Write the uploaded file durably. Returns the options that its wrapping implies."""
    body = exchange.stream(limit, "max_upload_bytes")
    with path.open("wb") as file:
        if exchange.media_type == b"multipart/form-data":
            implied = await spool_form(body, Headers(scope=exchange.scope), file)
        else:
            implied = {"format": FORMATS_BY_TYPE.get(exchange.media_type, "json")}
            async for part in body:
                await asyncio.to_thread(file.write, part)
        if not file.tell():
            raise InputError("the upload is empty")
        file.flush()
        await asyncio.to_thread(os.fsync, file.fileno())
    return implied


async def spool_form(body: AsyncGenerator[bytes], headers: Headers, file: BinaryIO) -> dict[str, str]:
    try:
        form = await MultiPartParser(headers, body, max_files=1, max_fields=32).parse()
    except MultiPartException as error:
        raise RefusalError("invalid_request", error.message) from None
    try:
        upload = next((value for _, value in form.multi_items() if isinstance(value, UploadFile)), None)
        if upload is None:
            raise InputError("the form has no file; with curl, send -F file=@PATH")
        await asyncio.to_thread(shutil.copyfileobj, upload.file, file)
        fields = {name: value for name, value in form.items() if value and isinstance(value, str)}
        return {"format": format_of(Path(upload.filename or ""), known=SOURCE_FORMATS)} | fields
    finally:
        await form.close()


def make_order(store: Store, path: Path, given: dict[str, str]) -> tuple[UploadOptions, Order]:
    format = format_of(path, given["format"], SOURCE_FORMATS)
    beside = options_beside_shapes(path) if format == "json" else None
    options, read, build = sort_options((beside or {}) | given)
    earlier_crs = store.earth_crs(options.name)
    if beside is not None and path.stat().st_size <= CHECKED_BYTES:
        # Records written by hand deserve their error at once, and these are too few to do harm here.
        shapes = read_shapes(path, format, **asdict(read))
        if not len(shapes) and not store.has(options.name):
            return options, Order(format, asdict(read), asdict(build), empty_dimensions=options.dimensions or 2)
        check_successor(shapes, earlier_crs)
    return options, Order(format, asdict(read), asdict(build), earlier_crs)


def options_beside_shapes(path: Path) -> dict[str, Any] | None:
    """The other members of `{"shapes": [...], ...}`. None for other JSON, such as GeoJSON."""
    with path.open("rb") as file:
        text = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    if text[:3] == BYTE_ORDER_MARK:
        text = text[3:]
    if JSON_LINES.match(text):
        return None
    try:
        return other_members(text)
    except RefusalError:
        if not NOT_FINITE.search(text):
            raise
    # The reader will name the row of a NaN. It needs only to be stepped over here.
    return other_members(without_nan(text))


def other_members(text: bytes | memoryview) -> dict[str, Any] | None:
    shapes = decoded(shapes_member, text, "unknown format: the body is not JSON, and no other ?format= was given")
    if not shapes:
        return None
    check_option_bytes(len(text) - len(shapes))
    others = {name: value for name, value in members(text).items() if name != "shapes"}
    return {name: decoded(msgspec.json.decode, value, name) for name, value in others.items()}


def shapes_member(text: bytes) -> Raw:
    with suppress(msgspec.ValidationError):
        records = msgspec.json.decode(text, type=Records)
        return Raw() if records.type else records.shapes
    return Raw()


def sort_options(given: Mapping[str, Any]) -> tuple[UploadOptions, ReadOptions, BuildOptions]:
    """Check the options, and part them into those of the upload, the reader and the build."""
    rest = dict(given)

    def take[T: Options](kind: type[T]) -> T:
        values = {name: rest.pop(name) for name in kind.__struct_fields__ if name in rest}
        return kind.parse(values, strict=False)

    upload = take(UploadOptions)
    if is_index_file(format_of(Path(), upload.format, SOURCE_FORMATS)):
        refuse_beside_index_file(rest)
    read, build = take(ReadOptions), take(BuildOptions)
    if rest:
        raise InputError(f"bad option: unknown field `{next(iter(rest))}`")
    check_name(upload.name)
    return upload, read, build
