"""A served index, with the options and results of a local one. Neither torch nor Numba is loaded.

Each call is written once, in `queries` or `calls`, as steps that do no I/O. The two clients only carry them out.
"""

from collections.abc import Callable, Coroutine
from contextlib import closing
from functools import wraps
from typing import Any, Concatenate, Self, cast

import httpx

from geocluster_core.results import Page
from geocluster_service.client.calls import Calls
from geocluster_service.client.steps import ServerError, Steps
from geocluster_service.client.transport import take, take_async
from geocluster_service.states import Edited, Job
from geocluster_service.states import IndexState as Description

__all__ = ["AsyncClient", "Client", "Description", "Edited", "Job", "Page", "ServerError"]

type Call[**P, T] = Callable[Concatenate[Calls[Any], P], Steps[T]]


def _blocking[**P, T](call: Call[P, T]) -> Callable[Concatenate[Client, P], T]:
    @wraps(call)
    def run(self: Client, /, *arguments: P.args, **options: P.kwargs) -> T:
        with closing(call(self, *arguments, **options)) as steps:
            try:
                step = next(steps)
                while True:
                    step = steps.send(take(self.http, step))
            except StopIteration as end:
                return cast("T", end.value)

    return run


def _awaitable[**P, T](call: Call[P, T]) -> Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]:
    @wraps(call)
    async def run(self: AsyncClient, /, *arguments: P.args, **options: P.kwargs) -> T:
        with closing(call(self, *arguments, **options)) as steps:
            try:
                step = next(steps)
                while True:
                    step = steps.send(await take_async(self.http, step))
            except StopIteration as end:
                return cast("T", end.value)

    return run


class Client(Calls[httpx.Client]):
    """One index on one server. Threads may share a client."""

    _connect = httpx.Client

    query = _blocking(Calls._query)
    within = _blocking(Calls._within)
    contains = _blocking(Calls._contains)
    pairs = _blocking(Calls._pairs)
    get = _blocking(Calls._get)
    shapes = _blocking(Calls._shapes)
    edit = _blocking(Calls._edit)
    compact = _blocking(Calls._compact)
    build = _blocking(Calls._build)
    backup = _blocking(Calls._backup)
    restore = _blocking(Calls._restore)
    describe = _blocking(Calls._describe)
    roll_back = _blocking(Calls._roll_back)
    delete = _blocking(Calls._delete)
    indexes = _blocking(Calls._indexes)
    jobs = _blocking(Calls._jobs)

    def close(self) -> None:
        self.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Calls[httpx.AsyncClient]):
    """`Client` for asyncio. Tasks may share one, and the server batches their queries."""

    _connect = httpx.AsyncClient

    query = _awaitable(Calls._query)
    within = _awaitable(Calls._within)
    contains = _awaitable(Calls._contains)
    pairs = _awaitable(Calls._pairs)
    get = _awaitable(Calls._get)
    shapes = _awaitable(Calls._shapes)
    edit = _awaitable(Calls._edit)
    compact = _awaitable(Calls._compact)
    build = _awaitable(Calls._build)
    backup = _awaitable(Calls._backup)
    restore = _awaitable(Calls._restore)
    describe = _awaitable(Calls._describe)
    roll_back = _awaitable(Calls._roll_back)
    delete = _awaitable(Calls._delete)
    indexes = _awaitable(Calls._indexes)
    jobs = _awaitable(Calls._jobs)

    async def close(self) -> None:
        await self.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
