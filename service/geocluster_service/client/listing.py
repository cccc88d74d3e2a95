"""The query strings that read shapes back."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import msgspec
import numpy as np

from geocluster_core.errors import InputError, LimitError
from geocluster_core.options import QueryOptions

# Proxies commonly stop at a request line of 8 KiB, and httpx at 64.
IDS_BYTES, LONGEST_ID_BYTES = 6000, 60_000
COMMA_BYTES = len(quote(","))


def ids_that_fit(ids: Sequence[str | int]) -> list[str | int]:
    """The first of them, and as many more as leave a URL short."""
    size = 0
    for count, id_ in enumerate(ids):
        own = len(quote(as_text(id_), safe=""))
        if own > LONGEST_ID_BYTES:
            raise LimitError(f"the id {id_!r:.60} is too long for a URL")
        if (size := size + own + COMMA_BYTES) > IDS_BYTES and count:
            return list(ids[:count])
    return list(ids)


def as_text(value: Any) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeError as error:
        raise InputError(str(error)) from None


def page_parameters(bbox: Any, where: Any, limit: Any, after: Any) -> dict[str, str]:
    """Check the arguments of `Index.shapes`, and spell all but `limit`."""
    if type(limit) is not int or limit < 1:
        raise InputError("limit must be a whole number from 1 up")
    if type(after) not in (str, int, type(None)):
        raise InputError("after must be the `next` of a page, or an id")
    parameters = {} if after is None else {"after": str(after)}
    if where := QueryOptions.parse({"where": where}).where:
        parameters["where"] = as_text(where)
    if bbox is not None:
        parameters["bbox"] = _corners(bbox)
    return parameters


def _corners(bbox: Any) -> str:
    try:
        corners = np.asarray(bbox, np.float64).ravel().tolist()
    except TypeError, ValueError:
        corners = []
    if not corners:
        raise InputError("bbox is the low corner and then the high, as numbers")
    return ",".join(map(repr, corners))
