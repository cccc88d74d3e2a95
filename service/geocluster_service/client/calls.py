"""The calls that read, edit and manage an index, as steps that a client can take with or without `await`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx
import msgspec

from geocluster_core.edit.arguments import listed_ids
from geocluster_core.errors import InputError, LimitError
from geocluster_core.io.options import GZIP, INDEX_FORMAT
from geocluster_core.results import Page, Record
from geocluster_core.runtime.progress import Progress, progress_bar
from geocluster_core.sorts import are_geometries
from geocluster_service.client import edits, listing
from geocluster_service.client.connection import given
from geocluster_service.client.geometries import geometry_records, own_crs
from geocluster_service.client.queries import Queries
from geocluster_service.client.steps import Steps, error_of
from geocluster_service.client.uploads import upload_of
from geocluster_service.problems import RefusalError
from geocluster_service.states import MAX_PAGE, Edited, IndexState, Job, JobList, Status

POLL_SECONDS = 0.2


class Calls[Http: (httpx.Client, httpx.AsyncClient)](Queries[Http]):
    def _get(self, /, ids: Iterable[str | int]) -> Steps[list[Record | None]]:
        """The record of each id, or None if no shape has it. Many ids take several requests."""
        wanted = listed_ids(ids, "get")
        distinct, found = list(dict.fromkeys(wanted)), dict[str | int, Record]()
        start, most = 0, listing.IDS_BYTES
        while start < len(distinct):
            some = listing.ids_that_fit(distinct[start : start + most])
            if page := (yield from self._page({"ids": listing.as_text(some)}, len(some))):
                found |= {record["id"]: record for record in page.shapes}
                start += len(some)
            else:
                most = len(some) // 2
        return [found.get(id_) for id_ in wanted]

    def _shapes(
        self,
        /,
        bbox: Any = None,
        where: Mapping[str, Any] | None = None,
        limit: int = 1000,
        after: str | int | None = None,
    ) -> Steps[Page]:
        """A page of records, as from `Index.shapes`. One that is past the server's limits takes several requests."""
        parameters, records, most = listing.page_parameters(bbox, where, limit, after), list[Record](), MAX_PAGE
        while True:
            count = min(most, limit - len(records))
            if page := (yield from self._page(parameters | {"limit": str(count)}, count)):
                records += page.shapes
                if page.next is None or len(records) >= limit:
                    return Page(records, page.next)
                parameters["after"] = page.next
            else:
                most = count // 2

    def _edit(
        self,
        /,
        put: Any = None,
        delete: Iterable[str | int] | None = None,
        patch: Mapping[Any, Mapping[str, Any]] | None = None,
        ttl: float | None = None,
        crs: Any = None,
    ) -> Steps[Edited]:
        """Change shapes as `Index.edited` does, all or nothing. It returns once the edit is on disk and served.

        Args:
            put: Records, GeoJSON features, `Shapes`, shapely geometries, a GeoSeries or a GeoDataFrame; or, alone, an
                Arrow table of points, which is the fastest.
            delete: Ids to remove, if they are there.
            patch: For each id, properties to set.
            ttl: Seconds until what is put or patched is deleted.
            crs: That of what is put, if it is not the index's.
        """
        ttl, crs = edits.checked_ttl(ttl), edits.crs_name(crs)
        if edits.is_shapes(put):
            from geocluster_service.client.records import as_records, check_edges, stated_crs

            crs = stated_crs(put, crs)
            if put.edges and (info := (yield from self._describe()).info):
                check_edges(put, info)
            put = as_records(put)
        elif are_geometries(put):
            put, crs = geometry_records(put), crs or own_crs(put)
        if not edits.is_table(put):
            media_type, body = "application/json", edits.json_body(put, delete, patch)
        elif listed_ids(delete, "delete") or patch:
            raise InputError("an Arrow table is an edit by itself: to delete or patch as well, put records")
        else:
            media_type, body = edits.ARROW_TYPE, edits.arrow_body(put)
        params = given(ttl=ttl, crs=crs)
        response = yield from self._send("POST", f"{self._path}/shapes", media_type, params=params, content=body)
        return msgspec.json.decode(response.content, type=Edited)

    def _compact(self, /, progress: Progress | None = None) -> Steps[IndexState]:
        """Train and prove the index again with its edits, and wait until that serves."""
        with progress_bar(progress) as report:
            response = yield from self._send("POST", f"{self._path}/compact")
            return (yield from self._outcome(response, report))

    def _build(self, /, shapes: Any, progress: Progress | None = None, **options: Any) -> Steps[IndexState]:
        """Upload a file, GeoJSON, or any shapes that `Index.build` takes, and wait until the new version serves.

        The options are those of `Index.build` and `Shapes.read`. `progress(stage, fraction)` replaces the
        bar that a long build shows on a terminal. An empty list makes a new index for edits to fill, in the
        `crs` and `dimensions` given.
        """
        with progress_bar(progress) as report:
            report("uploading", 0.0)
            response = yield from self._upload(shapes, options)
            return (yield from self._outcome(response, report))

    def _backup(self, /, path: str | os.PathLike[str]) -> Steps[int]:
        """Save the version that serves, and return its number. A file at `path` is replaced only by a whole one."""
        response = yield from self._send("GET", f"{self._path}/file", into=Path(path))
        return int(response.headers["x-index-version"])

    def _restore(self, /, path: str | os.PathLike[str], progress: Progress | None = None) -> Steps[IndexState]:
        """Upload an index file as a new version, and wait until it serves."""
        packed = Path(path).suffix.lower() == GZIP
        return self._build(path, progress, format=INDEX_FORMAT + GZIP * packed)

    def _describe(self) -> Steps[IndexState]:
        """The version that serves, and the report of its build."""
        response = yield from self._send("GET", self._path)
        return msgspec.json.decode(response.content, type=IndexState)

    def _roll_back(self) -> Steps[IndexState]:
        """Serve the previous version. A second call undoes the first."""
        response = yield from self._send("POST", f"{self._path}/rollback")
        return msgspec.json.decode(response.content, type=IndexState)

    def _delete(self) -> Steps[None]:
        """Delete every version of the index."""
        yield from self._send("DELETE", self._path)

    def _indexes(self) -> Steps[list[IndexState]]:
        """Every index on the server."""
        response = yield from self._send("GET", "/index")
        return msgspec.convert(response.json()["indexes"], list[IndexState])

    def _jobs(
        self, /, *, index: str | None = None, status: Status | Sequence[Status] | None = None, limit: int | None = None
    ) -> Steps[list[Job]]:
        """The server's jobs, newest first: those of every index, unless one is named."""
        params = given(index=index, status=status, limit=limit)
        response = yield from self._send("GET", "/jobs", params=params)
        return msgspec.json.decode(response.content, type=JobList).jobs

    def _outcome(self, response: httpx.Response, report: Progress) -> Steps[IndexState]:
        """Wait for the job in a response, and then until what it made serves."""
        while (job := msgspec.json.decode(response.content, type=Job)).status != "succeeded":
            if job.error:
                raise error_of(job.error)
            if job.status == "canceled":
                raise RefusalError("canceled", f"job {job.id} was canceled")
            report(job.stage or job.status, job.progress)
            yield POLL_SECONDS
            response = yield from self._send("GET", f"/jobs/{job.id}")
        report("done", 1.0)
        description = yield from self._describe()
        if description.error:
            raise error_of(description.error)
        return description

    def _page(self, params: dict[str, str], count: int) -> Steps[Page | None]:
        """None if `count` shapes are too many for the server, and fewer may not be."""
        try:
            response = yield from self._send("GET", f"{self._path}/shapes", params=params)
        except LimitError:
            if count <= 1:
                raise
            return None
        return msgspec.json.decode(response.content, type=Page)

    def _upload(self, shapes: Any, options: dict[str, Any]) -> Steps[httpx.Response]:
        options = given(**options) | {"name": self.index}
        if isinstance(shapes, str | os.PathLike):
            with Path(shapes).open("rb") as file:
                return (yield from self._send("POST", "/index", params=options, files={"file": file}))
        body, options = upload_of(shapes, options)
        return (yield from self._send("POST", "/index", params=given(**options), content=body))
