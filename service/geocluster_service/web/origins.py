"""Calls from web pages that are served elsewhere."""

import re
from contextlib import suppress

from pydantic import AnyHttpUrl, ValidationError
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from geocluster_core.errors import InputError
from geocluster_service.settings import Settings

ANY = "*"
BARE_URL = re.compile(r"(https?://[\w.:\[\]-]+)/")
EXPOSED_HEADERS = (
    "Content-Disposition",
    "Location",
    "Retry-After",
    "WWW-Authenticate",
    "X-Exact",
    "X-Index-Revision",
    "X-Index-Version",
    "X-Request-Id",
    "X-Unit",
)


def allowed_origins(settings: Settings) -> frozenset[str]:
    """The origins that `allow_origin` names, spelled as a browser sends them."""
    given = [text.strip() for text in (settings.allow_origin or "").split(",") if text.strip()]
    if ANY in given and not settings.api_key:
        raise InputError(
            "--allow-origin '*' would let any web page change your indexes: name origins, or set GEOCLUSTER_API_KEY"
        )
    return frozenset(text if text == ANY else _origin(text) for text in given)


def _origin(text: str) -> str:
    with suppress(ValidationError):
        if bare := BARE_URL.fullmatch(str(AnyHttpUrl(text))):
            return bare[1]
    raise InputError(
        f"--allow-origin: {text!r} is not an origin, which is http:// or https://, a host and perhaps a port, "
        "as in https://app.example.com"
    )


def open_to(origins: frozenset[str], app: ASGIApp) -> ASGIApp:
    """Answer preflights ahead of any check of a key, and let these origins read every answer, errors included."""
    if not origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=[ANY],
        allow_headers=[ANY],
        allow_private_network=True,
        expose_headers=EXPOSED_HEADERS,
    )
