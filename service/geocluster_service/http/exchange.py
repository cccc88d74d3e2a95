"""One request and its response, on plain ASGI."""

import asyncio
import math
import os
import re
import zlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from itertools import count
from time import perf_counter
from typing import Any

from starlette.types import Message, Receive, Scope, Send

from geocluster_core.errors import InputError, LimitError
from geocluster_service.problems import RefusalError

type Headers = Sequence[tuple[bytes, bytes]]

IDLE_SECONDS = 60
STEP_BYTES = 2**18
GIVEN_ID = re.compile(rb"[\w.:-]{1,64}")
ID_PREFIX = os.urandom(4).hex().encode()
ID_NUMBERS = count(1)


class Exchange:
    __slots__ = ("_departure", "_send", "deadline", "headers", "id", "receive", "scope", "started", "status")

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.started = perf_counter()
        self.deadline = math.inf
        self.scope = scope
        self.receive = receive
        self._send = send
        self._departure: asyncio.Future[Message] | None = None
        self.status = 0
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        given = self.headers.get(b"x-request-id")
        self.id = given if given and GIVEN_ID.fullmatch(given) else b"%b-%d" % (ID_PREFIX, next(ID_NUMBERS))

    @property
    def media_type(self) -> bytes:
        return self.headers.get(b"content-type", b"").partition(b";")[0].strip().lower()

    def set_deadline(self, seconds: float) -> None:
        """Allow `seconds`, or what the client's `X-Timeout` asks for if that is less."""
        if (asked := self.headers.get(b"x-timeout")) is not None:
            try:
                allowed = float(asked)
            except ValueError:
                allowed = math.nan
            if not allowed >= 0:
                raise InputError("X-Timeout must be a number of seconds, from 0 up")
            seconds = min(seconds, allowed)
        self.deadline = self.started + seconds

    def watch(self) -> asyncio.Future[Any]:
        """Notice from the loop's next turn on if the client leaves. Call this only after the body has been read."""
        # With the body read, `receive` returns only when the client has left or has had its response.
        self._departure = self._departure or asyncio.ensure_future(self.receive())
        return self._departure

    def check_wanted(self) -> None:
        """Raise if nobody is known to be waiting for the response, and `watch` from now on."""
        if perf_counter() > self.deadline:
            raise RefusalError("deadline_exceeded", "the query was not answered in time")
        if self._departure and self._departure.done():
            raise client_left()
        self.watch()

    async def while_wanted[T](self, work: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """Await `work(*arguments)`, but cancel it and raise at the deadline, or as soon as the client leaves."""
        working = asyncio.ensure_future(work(*arguments))
        try:
            while not working.done():
                self.check_wanted()
                seconds = min(self.deadline - perf_counter(), IDLE_SECONDS)
                await asyncio.wait([working, self.watch()], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            return working.result()
        finally:
            working.cancel()

    async def read(self, limit: int, setting: str, grown: Callable[[int], None]) -> bytes:
        """The whole body. If it arrives in parts, `grown` is told its size after each."""
        self.check_size(limit, setting)
        message = await self.receive()
        if message.get("more_body") is False and b"content-encoding" not in self.headers:
            body: bytes = message["body"]
            if len(body) <= limit:
                return body
        parts, size = [], 0
        async for part in self.stream(limit, setting, message):
            size += len(part)
            grown(size)
            parts.append(part)
        return b"".join(parts)

    def check_size(self, limit: int, setting: str, size: int | None = None) -> None:
        """Refuse a body by its size so far, or by the size that it declares."""
        if (size or int(self.headers.get(b"content-length", 0))) > limit:
            raise LimitError(f"the body is larger than {limit:,} bytes ({setting})")

    async def stream(self, limit: int, setting: str, first: Message | None = None) -> AsyncGenerator[bytes]:
        """The body in parts, uncompressed. `limit` holds both before and after decompression."""
        encoding = self.headers.get(b"content-encoding", b"identity").lower()
        if encoding not in (b"identity", b"gzip"):
            raise RefusalError("unsupported_encoding", "the only Content-Encoding is gzip")
        inflater = zlib.decompressobj(wbits=31) if encoding == b"gzip" else None
        received = inflated = 0
        more = True
        while more:
            message, first = first or await self._next_message(), None
            if message["type"] == "http.disconnect":
                raise client_left()
            data, more = message["body"], message["more_body"]
            if more and not data:
                # The connection has given up waiting for the body to begin.
                raise RefusalError("request_timeout", "the body did not arrive in time (silence_timeout)")
            received += len(data)
            self.check_size(limit, setting, received)
            if inflater is None:
                yield data
                continue
            while part := inflate(inflater, data):
                inflated += len(part)
                self.check_size(limit, setting, inflated)
                yield part
                data = inflater.unconsumed_tail
                await asyncio.sleep(0)
            if inflater.unused_data or not (more or inflater.eof):
                raise RefusalError("invalid_request", "the body is not one whole gzip stream")

    async def send(self, message: Message) -> None:
        """ASGI's `send`, adding the headers that every response has."""
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self.id)]
        await self._send(message)

    async def respond(self, status: int, headers: Headers, body: bytes | memoryview) -> None:
        """A large body goes in steps, so that its memory is accounted for until the client has taken it."""
        self.status = status
        headers = [*headers, (b"content-length", b"%d" % len(body)), (b"x-request-id", self.id)]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        if len(body) <= STEP_BYTES:
            await self._send({"type": "http.response.body", "body": body})
            return
        try:
            async with asyncio.timeout(self.deadline - self.started):
                for start in range(0, len(body), STEP_BYTES):
                    part = bytes(body[start : start + STEP_BYTES])
                    await self._send({"type": "http.response.body", "body": part, "more_body": True})
                await self._send({"type": "http.response.body"})
        except TimeoutError:
            raise RefusalError("deadline_exceeded", "the answer was not read in time") from None

    async def _next_message(self) -> Message:
        try:
            async with asyncio.timeout(min(IDLE_SECONDS, self.deadline - perf_counter())):
                return await self.receive()
        except TimeoutError:
            code = "request_timeout" if self.deadline == math.inf else "deadline_exceeded"
            raise RefusalError(code, "the body did not arrive in time") from None


def inflate(inflater: zlib._Decompress, data: bytes) -> bytes:
    try:
        return inflater.decompress(data, STEP_BYTES)
    except zlib.error as error:
        raise RefusalError("invalid_request", f"the body is not gzip: {error}") from None


def client_left() -> RefusalError:
    return RefusalError("client_left", "the client closed the connection")
