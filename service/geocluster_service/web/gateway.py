"""The front of the server: checks access, routes, turns errors into responses, counts and logs."""

import logging
import re
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import NamedTuple

import msgspec
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from geocluster_service.http.exchange import Exchange
from geocluster_service.logs import log
from geocluster_service.metrics import Metrics
from geocluster_service.problems import MEDIA_TYPE, Problem
from geocluster_service.web.access import PAIRS_PATH, Access

SHAPES_PATH = re.compile(r"/index/([^/]+)/shapes(?:/(.+))?", re.DOTALL)
HEADERS_BY_STATUS = {
    401: [(b"www-authenticate", b"Bearer")],
    429: [(b"retry-after", b"5")],
    503: [(b"retry-after", b"1")],
}
ROUTER_CODES = {404: "not_found", 405: "method_not_allowed"}
# Too many to log one by one, unless the log level is debug. The metrics count them.
ROUTINE_CODES = {"overloaded", "deadline_exceeded", "client_left", "not_ready"}


class Endpoints(NamedTuple):
    query: Callable[[Exchange], Awaitable[None]]
    # These are given the index's name, and an edit the id in the path if there is one.
    pairs: Callable[[Exchange, str], Awaitable[None]]
    edit: Callable[[Exchange, str, str | None], Awaitable[None]]


class Gateway:
    """Answers queries and edits without entering FastAPI, whose routing alone would halve the request rate."""

    def __init__(self, api: ASGIApp, endpoints: Endpoints, access: Access, metrics: Metrics) -> None:
        self._api = api
        self._query, self._pairs, self._edit = endpoints
        self._access = access
        self._metrics = metrics
        self._logs_everything = log.isEnabledFor(logging.DEBUG)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._api(scope, receive, send)
            return
        exchange = Exchange(scope, receive, send)
        route = "/query" if scope["path"] == "/query" else None
        notable, code = False, None
        try:
            self._access.check(exchange)
            if route:
                await self._query(exchange)
            elif scope["method"] not in ("GET", "HEAD") and (shapes := SHAPES_PATH.fullmatch(scope["path"])):
                route = "/index/{name}/shapes" + "/{id}" * bool(shapes[2])
                await self._edit(exchange, shapes[1], shapes[2])
            elif scope["method"] == "POST" and (pairs := PAIRS_PATH.fullmatch(scope["path"])):
                route = "/index/{name}/pairs"
                await self._pairs(exchange, pairs[1])
            else:
                notable = scope["method"] not in ("GET", "HEAD")
                scope["exchange"] = exchange
                await self._api(scope, receive, exchange.send)
        except Exception as error:
            code = await self._refuse(exchange, error)
            notable = code not in ROUTINE_CODES
        seconds = perf_counter() - exchange.started
        self._metrics.requests[route or getattr(scope.get("route"), "path_format", "other")].observe(seconds)
        if notable or self._logs_everything:
            # Headers and the query string stay out: they are where a key would be.
            request = {
                "request_id": exchange.id.decode(),
                "method": scope["method"],
                "path": scope["path"][:200],
            }
            log.info("request", extra=request | {"status": exchange.status, "code": code, "seconds": seconds})

    async def _refuse(self, exchange: Exchange, error: Exception) -> str:
        headers = [(b"content-type", MEDIA_TYPE.encode()), (b"x-content-type-options", b"nosniff")]
        if isinstance(error, HTTPException):
            problem = Problem.coded(ROUTER_CODES.get(error.status_code, "invalid_request"), error.detail)
            headers += [(name.encode(), value.encode()) for name, value in (error.headers or {}).items()]
        else:
            problem = Problem.of(error)
        if problem.code == "internal_error":
            log.error("unexpected error", extra={"request_id": exchange.id.decode()}, exc_info=error)
        self._metrics.errors[problem.code] += 1
        if not exchange.status:
            headers += HEADERS_BY_STATUS.get(problem.status, [])
            await exchange.respond(problem.status, headers, msgspec.json.encode(problem))
        return problem.code
