"""Threads for the steps of a query that are too long for the event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from geocluster_service.http.exchange import Exchange


class Converters:
    def __init__(self, name: str) -> None:
        # By whether the step is a long one, so that short ones never wait behind those.
        self._threads = ThreadPoolExecutor(2, name), ThreadPoolExecutor(2, f"{name}-large")

    def run[T](self, exchange: Exchange, long: bool, step: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        """The wait ends at the deadline or when the client leaves, and a step that has not begun is then dropped."""
        return exchange.while_wanted(asyncio.get_running_loop().run_in_executor, self._threads[long], step, *arguments)
