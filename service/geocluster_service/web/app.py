"""The ASGI application: the gateway, with the query endpoint and FastAPI behind it."""

from importlib.metadata import version
from typing import NoReturn

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from geocluster_core.errors import InputError
from geocluster_service.live.endpoint import EditEndpoint
from geocluster_service.queries.batcher import Batcher
from geocluster_service.queries.endpoint import QueryEndpoint
from geocluster_service.queries.pairs import PairsEndpoint
from geocluster_service.service import Service
from geocluster_service.web import backup, console, routes, shapes
from geocluster_service.web.access import DOCS_FILES, Access
from geocluster_service.web.contract import pairs, query, upload
from geocluster_service.web.contract import shapes as edits
from geocluster_service.web.contract.common import FAILURE, KEY
from geocluster_service.web.gateway import Endpoints, Gateway
from geocluster_service.web.origins import allowed_origins, open_to


async def leave_to_gateway(request: Request, error: Exception) -> NoReturn:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        raise InputError(f"bad option: {fault['msg']} - at `{fault['loc'][:2][-1]}`")
    raise error


def create_app(service: Service) -> ASGIApp:
    origins = allowed_origins(service.settings)
    api = FastAPIOffline(
        title="GeoCluster",
        summary="Exact nearest-shape queries in 2D, 3D and on the Earth",
        version=version("geocluster"),
        lifespan=lambda _: service.running(),
        exception_handlers=dict.fromkeys((Exception, HTTPException, RequestValidationError), leave_to_gateway),
        responses=FAILURE,
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        redoc_url=None,
        static_url=DOCS_FILES,
    )
    api.state.service = service
    # The first route that matches answers, so declarations come after the routes that share their paths.
    for router in (
        query.router,
        pairs.router,
        routes.router,
        upload.router,
        backup.router,
        shapes.router,
        edits.router,
    ):
        api.include_router(router, dependencies=[KEY])
    api.include_router(routes.probes)
    api.include_router(console.router)
    batcher = Batcher(service.metrics, service.settings.max_results)
    parts = service.settings, service.catalog, service.revisions, service.admission, batcher
    editing = EditEndpoint(service.settings, service.catalog, service.editor, service.edit_admission, service.metrics)
    endpoints = Endpoints(QueryEndpoint(*parts), PairsEndpoint(*parts), editing)
    return open_to(origins, Gateway(api, endpoints, Access(service.settings, origins), service.metrics))
