"""The way of an edit through the server. A call for one shape becomes an edit like any other."""

import asyncio
from time import perf_counter
from typing import Any

import msgspec
import numpy as np
from starlette.exceptions import HTTPException

from geocluster_core.errors import InputError
from geocluster_core.index import Index
from geocluster_core.options import Options
from geocluster_core.shapes.labels import Id
from geocluster_core.storage.lookup import spells_an_integer
from geocluster_service import arrow_streams
from geocluster_service.catalog import Catalog
from geocluster_service.edits.changes import CrsName, Edit, Ttl, change_of
from geocluster_service.edits.proposals import Proposal
from geocluster_service.http.exchange import Exchange
from geocluster_service.http.parameters import BYTE_ORDER_MARK, decoded, from_query_string
from geocluster_service.live.editor import Editor
from geocluster_service.metrics import Metrics
from geocluster_service.queries.admission import Admission, Ticket
from geocluster_service.queries.endpoint import LIGHT_BYTES
from geocluster_service.settings import Settings

# What an edit in flight counts as, at the least.
LEAST_BYTES = 1024
HEADERS = [(b"content-type", b"application/json")]


class EditOptions(Options, frozen=True, kw_only=True):
    """The query string of an edit."""

    ttl: Ttl | None = None
    crs: CrsName | None = None


class NewProperties(msgspec.Struct, forbid_unknown_fields=True):
    """Properties to set. The others stay."""

    properties: dict[str, Any]


NO_OPTIONS = EditOptions()
_decode_object, _decode_patch = msgspec.json.Decoder(dict[str, Any]).decode, msgspec.json.Decoder(NewProperties).decode


class EditEndpoint:
    def __init__(
        self, settings: Settings, catalog: Catalog, editor: Editor, admission: Admission, metrics: Metrics
    ) -> None:
        self._settings, self._catalog, self._editor = settings, catalog, editor
        self._admission, self._metrics = admission, metrics

    async def __call__(self, exchange: Exchange, name: str, text_id: str | None) -> None:
        method, given = exchange.scope["method"], exchange.scope["query_string"]
        if method not in (allowed := ("POST",) if text_id is None else ("PUT", "PATCH", "DELETE")):
            raise HTTPException(405, headers={"allow": ", ".join(["GET", *allowed])})
        options = EditOptions.parse(from_query_string(given), strict=False) if given else NO_OPTIONS
        exchange.set_deadline(self._settings.query_timeout)
        with Ticket(self._admission) as ticket:
            body = await exchange.read(self._settings.max_edit_bytes, "max_edit_bytes", ticket.cover_bytes)
            ticket.cover_bytes(max(len(body), LEAST_BYTES))
            served = self._catalog.served.get(name) or await self._catalog.find(name)
            id_ = None if text_id is None else existing_id(served.index, text_id)
            if text_id is not None and id_ is None:
                # Another replica may have added it just now.
                id_ = id_in_path((served := await self._catalog.find(name)).index, text_id)

            def read() -> Proposal:
                is_arrow = text_id is None and exchange.media_type == arrow_streams.MEDIA_TYPE
                whole = body if id_ is None else _for_one(method, id_, body)
                change = change_of(Edit(whole, is_arrow, options.ttl, options.crs), served.version.info)
                return Proposal(change, must_exist=text_id is not None, read_for=served.version.job)

            proposal = read() if len(body) <= LIGHT_BYTES else await exchange.while_wanted(asyncio.to_thread, read)
            edited = await self._editor.submit(name, proposal, exchange.deadline)
        change, counts = proposal.change, self._metrics.edited_shapes
        counts["put"] += len(change.put)
        counts["delete"] += len(change.delete)
        counts["patch"] += len(change.patch)
        self._metrics.edits.observe(perf_counter() - exchange.started)
        await exchange.respond(200, HEADERS, msgspec.json.encode(edited))


def existing_id(index: Index, text: str) -> Id | None:
    """A path has no types, so text that spells an integer means whichever shape exists. None if that is in doubt."""
    if not spells_an_integer(text):
        return text
    if not index.labels.may_have_text_ids:
        return int(text)
    return text if index.has([text])[0] else int(text) if index.has([int(text)])[0] else None


def id_in_path(index: Index, text: str) -> Id:
    """As `existing_id`, and otherwise of the type of the first shape's id."""
    if (id_ := existing_id(index, text)) is not None:
        return id_
    return text if len(index) and isinstance(index.labels.ids_at(np.zeros(1, int))[0], str) else int(text)


def _for_one(method: str, id_: Id, body: bytes) -> bytes:
    body = body.removeprefix(BYTE_ORDER_MARK)
    if method == "DELETE":
        return msgspec.json.encode({"delete": [id_]})
    if method == "PATCH":
        properties = decoded(_decode_patch, body, "the body").properties
        return msgspec.json.encode({"patch": [{"id": id_, "properties": properties}]})
    shape = decoded(_decode_object, body, "the body")
    if "coordinates" in shape or "geometries" in shape:
        shape = {"type": "Feature", "geometry": shape}
    if shape.get("id") is None:
        shape["id"] = id_
    elif str(shape["id"]) != str(id_):
        raise InputError(f"the body has the id {shape['id']!r:.60}, but the path has {id_!r:.60}", 0)
    return msgspec.json.encode({"put": [shape]})
