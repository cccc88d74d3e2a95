"""The routes of indexes, jobs and operations. Errors are raised, and become responses in the gateway."""

import asyncio
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from pydantic import BaseModel, BeforeValidator, Field

from geocluster_core.errors import DeviceError
from geocluster_core.runtime import devices
from geocluster_service.folder import check_name, unknown_index
from geocluster_service.http.exchange import Exchange
from geocluster_service.problems import RefusalError
from geocluster_service.service import Service
from geocluster_service.states import IndexState, Job, JobList, Status
from geocluster_service.store import Store
from geocluster_service.web import upload
from geocluster_service.web.contract.common import IndexName
from geocluster_service.web.contract.structs import optional, response_model

router = APIRouter()
# These need no key.
probes = APIRouter()


class Indexes(msgspec.Struct):
    indexes: list[IndexState]


class Health(msgspec.Struct):
    status: Literal["ok"] = "ok"


class JobFilter(BaseModel, extra="forbid"):
    index: IndexName = optional("Only the jobs of this index")
    status: Annotated[list[Status], BeforeValidator(lambda given: ",".join(given).split(","))] = optional(
        "Only jobs with one of these statuses"
    )
    limit: int = Field(100, ge=1, description="The most jobs to list")


async def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(service_of)]


def json_response(content: Any, status: int = 200, **headers: str) -> Response:
    headers["x-content-type-options"] = "nosniff"
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def state_of(service: Service, name: str) -> IndexState:
    served, failure = service.catalog.served.get(name), service.catalog.failures.get(name)
    if not (served or failure):
        raise unknown_index(name)
    state = IndexState(name=name, error=failure.problem if failure else None)
    state.previous_version = next((version.number for version in service.store.versions(name)[1:]), None)
    if served:
        version = served.version
        state.status, state.device, state.version = "ready", served.index.device, version.number
        state.created, state.build_seconds, state.info = version.created, version.build_seconds, served.index.info
        state.revision = served.revision
    return state


@router.post("/index", include_in_schema=False)
async def create_index(service: TheService, request: Request) -> Response:
    """`contract.upload` describes this operation."""
    exchange: Exchange = request.scope["exchange"]
    job, options = await upload.accept(service, exchange)
    while options.wait and not job.finished and not service.draining:
        exchange.check_wanted()
        await service.catalog.change()
        job = await service.job(job.id)
    if job.status == "canceled":
        raise RefusalError("canceled", f"job {job.id} was canceled")
    failure = service.catalog.failures.get(job.index)
    if problem := job.error or (failure.problem if failure and job.finished else None):
        raise problem.refusal()
    if job.finished:
        return json_response(job, 201, location=f"/index/{job.index}")
    return json_response(job, 202, location=f"/jobs/{job.id}")


@router.get("/index", tags=["indexes"], response_model=response_model(Indexes))
async def list_indexes(service: TheService) -> Response:
    """Every index, by name."""
    await service.catalog.refresh_all()
    names = sorted({*service.catalog.served, *service.catalog.failures})
    return json_response(Indexes([state_of(service, name) for name in names]))


@router.get("/index/{name}", tags=["indexes"], response_model=response_model(IndexState))
async def describe_index(service: TheService, name: str) -> Response:
    """The version that serves, and the report of its build."""
    await service.catalog.refresh(check_name(name))
    return json_response(state_of(service, name))


@router.delete("/index/{name}", tags=["indexes"], status_code=204)
async def delete_index(service: TheService, name: str) -> None:
    """Delete every version, and cancel the index's unfinished jobs."""
    await asyncio.to_thread(service.jobs.remove_index, check_name(name))
    await service.changed(name)


@router.post("/index/{name}/rollback", tags=["indexes"], response_model=response_model(IndexState))
async def roll_back_index(service: TheService, name: str) -> Response:
    """Serve the previous version. A second call undoes the first."""

    def roll_back(store: Store) -> None:
        with store.locked():
            store.roll_back(name)

    await asyncio.to_thread(roll_back, service.store)
    await service.changed(name)
    return json_response(state_of(service, name))


@router.post("/index/{name}/compact", tags=["indexes"], status_code=202, response_model=response_model(Job))
async def compact_index(service: TheService, name: str) -> Response:
    """Train and prove the index again with its edits, which a server otherwise does when that pays."""
    job = await asyncio.shield(service.upkeep.train(await service.catalog.find(name)))
    return json_response(job, 202, location=f"/jobs/{job.id}")


@router.get("/jobs", tags=["jobs"], response_model=response_model(JobList))
async def list_jobs(service: TheService, wanted: Annotated[JobFilter, Query()]) -> Response:
    """The jobs on record, newest first."""
    jobs = [
        job
        for job in await asyncio.to_thread(service.jobs.recorded)
        if wanted.index in (None, job.index) and (not wanted.status or job.status in wanted.status)
    ]
    listed = jobs[: wanted.limit]
    # A server that says that a job succeeded has loaded its index.
    for name in {job.index for job in listed if job.status == "succeeded"}:
        await service.catalog.refresh(name)
    return json_response(JobList(listed, len(jobs)))


@router.get("/jobs/{id}", tags=["jobs"], response_model=response_model(Job))
async def describe_job(service: TheService, id: str) -> Response:
    """The status and progress of a build."""
    return json_response(await service.job(id))


@router.delete("/jobs/{id}", tags=["jobs"], response_model=response_model(Job))
async def cancel_job(service: TheService, id: str) -> Response:
    """Stop a build. What is served stays as it is."""
    return json_response(await asyncio.to_thread(service.jobs.cancel, id))


@probes.get("/healthz", tags=["operations"], response_model=response_model(Health))
async def liveness() -> Response:
    """Fails only if a restart would help: when the GPU is lost."""
    if not await asyncio.to_thread(devices.healthy):
        raise DeviceError("the GPU is lost; restart the server")
    return json_response(Health())


@probes.get("/readyz", tags=["operations"], response_model=response_model(Health))
async def readiness(service: TheService) -> Response:
    """Fails until the indexes found at start have been loaded, and while the server stops."""
    if service.draining or not service.catalog.ready:
        raise RefusalError("not_ready", "the server is stopping" if service.draining else "indexes are loading")
    return await liveness()


@router.get("/metrics", tags=["operations"], response_class=PlainTextResponse)
async def metrics(service: TheService) -> Response:
    """Prometheus metrics."""
    text = await asyncio.to_thread(lambda: generate_latest(service) + generate_latest(REGISTRY))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
