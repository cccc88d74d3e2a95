"""The way of a self-join through the server. It is admitted and sliced as a large query is."""

from collections.abc import Iterator
from typing import cast

import msgspec

from geocluster_core.errors import InputError
from geocluster_core.options import PairOptions
from geocluster_core.query.pairs import SelfJoin
from geocluster_core.results import Pairs, Within
from geocluster_service import packing
from geocluster_service.catalog import Catalog, Served
from geocluster_service.http.exchange import Exchange
from geocluster_service.http.parameters import BYTE_ORDER_MARK, MAX_OPTION_BYTES, decoded, members
from geocluster_service.queries.admission import Admission, Ticket
from geocluster_service.queries.batcher import Batcher
from geocluster_service.queries.body import MOMENT_FIELDS, Moment, check_answer_size, text_of
from geocluster_service.queries.converters import Converters
from geocluster_service.queries.geometry import with_records_as_text
from geocluster_service.queries.json import JsonBody, decode_moment, head_of
from geocluster_service.queries.json_text import list_in_pieces, object_in_pieces, to_json
from geocluster_service.queries.packed import PackedBody, packed_answer
from geocluster_service.queries.revisions import Revisions
from geocluster_service.settings import Settings

# The self-join of an index with more pieces is a long one to prepare and to encode.
FEW_PIECES = 2**14

_decode_options = msgspec.json.Decoder(PairOptions).decode


class PairsEndpoint:
    def __init__(
        self, settings: Settings, catalog: Catalog, revisions: Revisions, admission: Admission, batcher: Batcher
    ) -> None:
        self._settings, self._catalog, self._revisions = settings, catalog, revisions
        self._admission, self._batcher, self._aside = admission, batcher, Converters("convert-pairs").run

    async def __call__(self, exchange: Exchange, name: str) -> None:
        exchange.set_deadline(self._settings.query_timeout)
        if exchange.scope["query_string"]:
            raise InputError("the options of pairs go in the body, not in the query string")
        is_packed = exchange.media_type == PackedBody.media_type
        with Ticket(self._admission) as ticket:
            body = await exchange.read(MAX_OPTION_BYTES, "the options", ticket.cover_bytes)
            options, moment = _parsed(packing.unpack(body)[0] if is_packed else body)
            served = self._catalog.served.get(name) or await self._catalog.find(name)
            served = await self._revisions.at(served, moment, exchange)

            # Every piece of the index is copied, to ask.
            ticket.cover(pieces := served.index.forest.pieces)
            join = await self._aside(exchange, pieces > FEW_PIECES, served.index.prepare_pairs, options)
            found = cast("Within", await self._batcher.sliced(served, join.request, exchange, ticket))
            long = max(pieces, len(found.rows)) > FEW_PIECES
            content = await self._aside(exchange, long, self._encode, served, join, found, is_packed)
            ticket.cover_bytes(len(content))
            check_answer_size(len(content), self._settings)
            del join, found
            await exchange.respond(
                200, [(b"content-type", (PackedBody if is_packed else JsonBody).media_type)], content
            )

    def _encode(self, served: Served, join: SelfJoin, found: Within, is_packed: bool) -> memoryview:
        pairs, fields = join.pairs(found), join.request.plan.options.fields
        if "geometry" in fields:
            pairs = with_records_as_text(served, pairs, not is_packed, self._settings)
        if is_packed:
            return packed_answer(served, pairs, self._settings)
        columns = {name: _column_in_pieces(pairs, name) for name in ("ids", "distances", *fields)}
        return text_of(object_in_pieces(head_of(served, pairs), columns), self._settings)


def _parsed(body: bytes) -> tuple[PairOptions, Moment]:
    given = members(body.removeprefix(BYTE_ORDER_MARK))
    moment = {name: given.pop(name) for name in MOMENT_FIELDS.intersection(given)}
    return decoded(_decode_options, to_json(given), "bad option"), decoded(decode_moment, to_json(moment), "bad option")


def _column_in_pieces(pairs: Pairs, name: str) -> Iterator[bytes]:
    if look_up := pairs.lookups.get(name):
        return list_in_pieces(len(pairs), lambda share: look_up(pairs.rows[share]).tolist())
    return list_in_pieces(len(pairs), lambda share: getattr(pairs, name)[share].tolist())
