"""The download of an index's file. An upload with `format=gci` restores it."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, Response
from fastapi.responses import StreamingResponse

from geocluster_core.io.options import INDEX_FORMAT
from geocluster_core.storage import index_file
from geocluster_service.catalog import Served
from geocluster_service.problems import RefusalError
from geocluster_service.web.contract.common import binary, header
from geocluster_service.web.routes import TheService

router = APIRouter()

MEDIA_TYPE = "application/octet-stream"
BLOCK_BYTES = 2**18


class Backup(NamedTuple):
    served: Served
    size: int
    blocks: Iterator[bytes]


async def open_backup(service: TheService, name: str) -> AsyncIterator[Backup]:
    """An index file is held open until the response ends, so that it outlasts being replaced or deleted."""
    missing = None
    while (served := await service.catalog.find(name)).version != missing:
        if served.revision != served.version.base:
            served.index.check_file()
            blocks = await asyncio.to_thread(index_file.blocks_of, served.index.contents)
            steps = (
                bytes(block[at : at + BLOCK_BYTES]) for block in blocks for at in range(0, len(block), BLOCK_BYTES)
            )
            yield Backup(served, sum(map(len, blocks)), steps)
            return
        try:
            file = await asyncio.to_thread(service.store.path(name, served.version).open, "rb")
        except FileNotFoundError:
            # It may have been pruned just now, and then a later version serves.
            missing = served.version
            continue
        with file:
            yield Backup(served, os.fstat(file.fileno()).st_size, iter(partial(file.read, BLOCK_BYTES), b""))
        return
    number = served.version.number
    raise RefusalError("index_unavailable", f"the file of version {number} of index {name!r} is gone")


@router.get(
    "/index/{name}/file",
    tags=["indexes"],
    response_class=Response,
    responses={
        200: {
            "content": {MEDIA_TYPE: binary("An index file")},
            "headers": {
                "X-Index-Version": header("The version in the file", "integer"),
                "X-Index-Revision": header("Its revision", "integer"),
            },
        }
    },
)
async def back_up_index(name: str, backup: Annotated[Backup, Depends(open_backup)]) -> Response:
    """What serves, edits included, as a file that `POST /index?format=gci` restores. The query key may not read it."""
    number = backup.served.version.number
    headers = {
        "content-length": str(backup.size),
        "content-disposition": f'attachment; filename="{name}-{number}.{INDEX_FORMAT}"',
        "cache-control": "no-store",
        "x-content-type-options": "nosniff",
        "x-index-version": str(number),
        "x-index-revision": str(backup.served.revision),
    }
    return StreamingResponse(backup.blocks, 200, headers, MEDIA_TYPE)
