"""One request, tried until it is answered."""

import random
import time
from collections.abc import Generator
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import NamedTuple

import httpx
import msgspec

from geocluster_core.errors import LimitError
from geocluster_service.problems import Problem


class Download(NamedTuple):
    """A request whose answer, if it succeeds and arrives whole, takes the place of a file."""

    request: httpx.Request
    path: Path


# A call yields a request to send or seconds to sleep, and is told what came of it.
type Step = httpx.Request | Download | float
type Outcome = httpx.Response | httpx.TransportError | None
type Steps[T] = Generator[Step, Outcome, T]

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 60.0
BAD_INPUT = {400, 404, 409, 422}
# The server turned the request away, so it has had no effect.
BUSY = {429, 503}
# A proxy lost the server, which may or may not have acted.
LOST = {502, 504}
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class ServerError(RuntimeError):
    """A failure that is not the fault of the input. `code` is the server's, or "unreachable"."""

    def __init__(self, detail: str, code: str = "unreachable") -> None:
        super().__init__(detail)
        self.code = code


def exchange(request: httpx.Request, retries: int, repeatable: bool, into: Path | None = None) -> Steps[httpx.Response]:
    """A request that is not `repeatable` is sent again only if it is known to have had no effect."""
    backoff = FIRST_PAUSE
    while True:
        outcome, pause = (yield Download(request, into) if into else request), backoff
        if isinstance(outcome, httpx.Response):
            if outcome.is_success:
                return outcome
            failure = error_of(_problem(outcome))
            again = outcome.status_code in (BUSY | LOST if repeatable else BUSY)
            pause = max(pause, _retry_after(outcome))
        else:
            failure = ServerError(f"no answer from {request.url.netloc.decode()}: {outcome!r}")
            again = repeatable or isinstance(outcome, NEVER_SENT)
        if not again or retries <= 0 or pause > LONGEST_PAUSE:
            raise failure
        # Clients that were turned away together should not come back together.
        yield pause * random.uniform(1, 1.25)
        retries, backoff = retries - 1, min(2 * backoff, LONGEST_PAUSE)


def error_of(problem: Problem) -> Exception:
    """Bad input raises what it would from a local index."""
    if problem.code == LimitError.code:
        return LimitError(problem.detail)
    if problem.status in BAD_INPUT:
        return problem.refusal()
    return ServerError(problem.detail, problem.code)


def _problem(response: httpx.Response) -> Problem:
    try:
        return msgspec.json.decode(response.content, type=Problem)
    except msgspec.DecodeError:
        # Something else answered, such as a proxy.
        code = LimitError.code if response.status_code == 413 else "unreachable"
        detail = f"{response.url.netloc.decode()} answered {response.status_code} {response.reason_phrase}"
        return Problem(code, 502, "Bad Gateway", detail)


def _retry_after(response: httpx.Response) -> float:
    text = response.headers.get("retry-after", "0")
    try:
        return int(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return 0
