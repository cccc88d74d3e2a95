"""uvicorn's HTTP protocol, with a bound on a request's head, no upgrades, and an account of what it waits for."""

import asyncio
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, override

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 2**20
# A body makes progress in steps of this size, so one that drips makes none.
PROGRESS_BYTES = 2**18


class Awaited(Enum):
    """What the client has to do next."""

    HEAD = auto()
    START_OF_BODY = auto()
    REST_OF_BODY = auto()
    # The request has had its response, and its body is being thrown away.
    UNWANTED_BODY = auto()
    READING = auto()
    NEXT_REQUEST = auto()


class Protocol(HttpToolsProtocol):
    """One connection. The parser's callbacks run for every request, so they only count."""

    def __init__(
        self, opened: Callable[[Protocol], None], closed: Callable[[Protocol], None], **uvicorn_arguments: Any
    ) -> None:
        super().__init__(**uvicorn_arguments)
        self._opened, self._closed = opened, closed
        # Since the last of a body or the end of a request: a head, blank lines, chunk extensions or trailers.
        self._framing_bytes = 0
        self._body_bytes = 0
        self._last_received: object = None
        self._drains = 0

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._opened(self)

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._closed(self)
        super().connection_lost(exc)

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        self._framing_bytes += len(data)
        try:
            while True:
                try:
                    self.parser.feed_data(data)
                    break
                except httptools.HttpParserUpgrade as upgrade:
                    data = memoryview(data)[upgrade.args[0] :]
                    self._parse_head_without_upgrade()
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            self.logger.warning("Invalid HTTP request received.")
            self.send_400_response("Invalid HTTP request received.")
            return
        # uvicorn would buffer a URL or headers without end, before any key is checked.
        if self._framing_bytes > MAX_HEAD_BYTES:
            self.send_400_response("The request's head is too large.")

    @override
    def on_body(self, body: bytes) -> None:
        self._framing_bytes = 0
        self._body_bytes += len(body)
        HttpToolsProtocol.on_body(self, body)

    @override
    def on_message_complete(self) -> None:
        self._framing_bytes = self._body_bytes = 0
        self._last_received = self.cycle
        HttpToolsProtocol.on_message_complete(self)

    @override
    def resume_writing(self) -> None:
        self._drains += 1
        super().resume_writing()

    def awaited(self) -> tuple[Awaited | None, object]:
        """None on the server's turn. Beside it is a mark, which changes whenever the client gets further."""
        cycle = self.cycle
        if unsent := self.transport.get_write_buffer_size():
            return Awaited.READING, (self._drains, unsent)
        if cycle is None:
            return Awaited.HEAD, None
        if self.pipeline or self.flow.read_paused or cycle.waiting_for_100_continue:
            return None, None
        if cycle is not self._last_received:
            mark = cycle, self._body_bytes // PROGRESS_BYTES
            if cycle.response_complete:
                return Awaited.UNWANTED_BODY, mark
            return Awaited.REST_OF_BODY if self._body_bytes else Awaited.START_OF_BODY, mark
        if not cycle.response_complete:
            return None, None
        # The method is set when a head is complete.
        awaited = Awaited.HEAD if self._framing_bytes or "method" not in self.scope else Awaited.NEXT_REQUEST
        return awaited, (cycle, awaited)

    def give_up_on_body(self) -> None:
        """Hand the application an empty part, which `Exchange.stream` answers with a 408."""
        self.cycle.message_event.set()

    @override
    def _should_upgrade(self) -> bool:
        """Asked only of a head that offers an upgrade. True keeps uvicorn from starting it as a request."""
        return True

    def _parse_head_without_upgrade(self) -> None:
        """The parser takes all that follows an offer to upgrade for another protocol, even the request's body.

        CONNECT is an upgrade whatever its headers, so it raises HttpParserUpgrade again.
        """
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        # After `Connection: close`, the old parser would ignore everything.
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self.parser.feed_data(b"\r\n".join([start, *headers, b"", b""]))
