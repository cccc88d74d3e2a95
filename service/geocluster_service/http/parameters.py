"""Options as they arrive: in a query string, or as the members of a JSON object."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from geocluster_core.errors import InputError, LimitError
from geocluster_service.problems import RefusalError

MAX_OPTION_BYTES = 2**20
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
NOT_FINITE = re.compile(rb"(?:NaN|Infinity|-Infinity)(?=\s*[\]},])")

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def from_query_string(text: bytes) -> dict[str, str]:
    """A name that is repeated has its values joined by commas."""
    values: dict[str, str] = {}
    for name, value in parse_qsl(text.decode(errors="replace")):
        values[name] = f"{values[name]},{value}" if name in values else value
    return values


def decoded[T](decode: Callable[[Any], T], text: Any, subject: str) -> T:
    """Call a msgspec decoder, and say what is wrong in terms of `subject`."""
    try:
        return decode(text)
    except msgspec.ValidationError as error:
        raise InputError(f"{subject}: {error}".replace("`$.", "`")) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise RefusalError("invalid_json", f"{subject}: {error}") from None


def members(body: Any) -> dict[str, msgspec.Raw]:
    """The members of a JSON object, still as text."""
    return decoded(_members, body, "the body")


def without_nan(text: bytes | memoryview) -> bytes:
    """Python writes NaN and Infinity, which JSON forbids. As null, they parse."""
    return NOT_FINITE.sub(b"null", text, count=10**6)


def check_option_bytes(size: int) -> None:
    """Decoded JSON takes many times the memory of its text, so only a body's bulk data may be large."""
    if size > MAX_OPTION_BYTES:
        raise LimitError(f"the options take more than {MAX_OPTION_BYTES:,} bytes")
