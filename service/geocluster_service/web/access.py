"""Who may do what."""

import re
from functools import lru_cache
from hmac import compare_digest
from urllib.parse import urlsplit

from geocluster_service import console
from geocluster_service.http.exchange import Exchange
from geocluster_service.problems import RefusalError
from geocluster_service.settings import Settings, is_loopback

PUBLIC = {"/healthz", "/readyz", "/docs", "/openapi.json", *console.FILES}
DOCS_FILES = "/docs/static"
# The starts of the paths that the query key may not read.
PRIVATE = re.compile(r"/jobs|/index/[^/]+/file")
PAIRS_PATH = re.compile(r"/index/([^/]+)/pairs")


class Access:
    """With a key set, all but the probes and pages need one. With none, the server trusts loopback and `origins`."""

    def __init__(self, settings: Settings, origins: frozenset[str]) -> None:
        self._origins = {origin.encode() for origin in origins}
        self._api_key = (settings.api_key or "").encode()
        self._query_key = (settings.query_key or "").encode()

    def check(self, exchange: Exchange) -> None:
        if self._api_key:
            self._check_key(exchange)
            return
        origin = exchange.headers.get(b"origin")
        if not is_local(exchange.headers.get(b"host", b""), None if origin in self._origins else origin):
            raise RefusalError("forbidden", "without an API key, other origins and host names are refused")

    def _check_key(self, exchange: Exchange) -> None:
        method, path = exchange.scope["method"], exchange.scope["path"]
        reads = method in ("GET", "HEAD")
        if reads and (path in PUBLIC or path.startswith(f"{DOCS_FILES}/")):
            return
        scheme, _, key = exchange.headers.get(b"authorization", b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        if compare_digest(key, self._api_key):
            return
        if not (key and compare_digest(key, self._query_key)):
            raise RefusalError("unauthorized", "send a valid key as 'Authorization: Bearer KEY'")
        if not (path == "/query" or (not PRIVATE.match(path) if reads else PAIRS_PATH.fullmatch(path))):
            raise RefusalError("forbidden", "this key only queries, describes indexes and reads metrics")


@lru_cache(maxsize=16)
def is_local(host: bytes, origin: bytes | None) -> bool:
    """Whether a request is safe from web pages, which can reach loopback through the user's browser.

    A page from elsewhere either names its origin, or has rebound its own host name to this machine.
    """
    try:
        name = urlsplit(f"//{host.decode()}").hostname or ""
    except ValueError:
        return False
    return is_loopback(name) and origin in (None, b"http://" + host)
