"""What every call needs: a server, an index on it, and a way to send a request."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from geocluster_core.errors import InputError
from geocluster_service.client.steps import Steps, exchange


class Connection[Http: (httpx.Client, httpx.AsyncClient)]:
    _connect: Callable[..., Http]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        index: str = "default",
        *,
        api_key: str | None = None,
        timeout: float | None = 90.0,
        retries: int = 5,
        chunk: int = 250_000,
        **http: Any,
    ) -> None:
        """`chunk` is the most points times k in one request. Further options go to httpx."""
        if not url.lower().startswith(("http://", "https://")):
            raise InputError("the server's address must start with http:// or https://")
        self.index, self._retries, self._chunk = index, retries, chunk
        self._path = f"/index/{quote(index, safe='')}"
        self.http: Http = self._connect(base_url=url, timeout=timeout, **http)
        if api_key:
            self.http.headers["authorization"] = f"Bearer {api_key.strip()}"

    def _send(
        self, method: str, path: str, media_type: str = "", into: Path | None = None, **parts: Any
    ) -> Steps[httpx.Response]:
        headers = {"content-type": media_type} if media_type else None
        request = self.http.build_request(method, path, headers=headers, **parts)
        return exchange(
            request, self._retries, repeatable=method == "GET" or path in ("/query", f"{self._path}/pairs"), into=into
        )


def given(**values: Any) -> dict[str, Any]:
    """Those that are not None."""
    return {name: value for name, value in values.items() if value is not None}
