"""The way of a query through the server."""

from urllib.parse import quote

from starlette.exceptions import HTTPException

from geocluster_core.errors import LimitError
from geocluster_service.catalog import Catalog, Served
from geocluster_service.http.exchange import Exchange
from geocluster_service.queries.admission import Admission, Ticket
from geocluster_service.queries.arrow import ArrowBody
from geocluster_service.queries.batcher import BATCH_RESULTS, Batcher, Share
from geocluster_service.queries.body import Body, check_answer_size
from geocluster_service.queries.converters import Converters
from geocluster_service.queries.geometry import with_records_as_text
from geocluster_service.queries.json import JsonBody
from geocluster_service.queries.npy import NpyBody
from geocluster_service.queries.packed import PackedBody
from geocluster_service.queries.revisions import Revisions
from geocluster_service.settings import Settings

LIGHT_BYTES = 2**17
KINDS: dict[bytes, type[Body]] = {kind.media_type: kind for kind in (JsonBody, NpyBody, ArrowBody, PackedBody)}


class QueryEndpoint:
    """Light steps run on the event loop, where a hop to a thread would cost more than they do."""

    def __init__(
        self, settings: Settings, catalog: Catalog, revisions: Revisions, admission: Admission, batcher: Batcher
    ) -> None:
        self._settings = settings
        self._catalog = catalog
        self._revisions = revisions
        self._admission = admission
        self._batcher = batcher
        # Converting a shape may compile a kernel, which points must not wait for.
        self._aside, self._aside_for_shapes = Converters("convert").run, Converters("convert-shapes").run

    async def __call__(self, exchange: Exchange) -> None:
        settings, scope = self._settings, exchange.scope
        if scope["method"] != "POST":
            raise HTTPException(405, headers={"allow": "POST"})
        exchange.set_deadline(settings.query_timeout)
        # Anything else is taken for JSON, because `curl -d` calls it a form.
        kind = KINDS.get(exchange.media_type, JsonBody)
        with Ticket(self._admission) as ticket:
            body = await exchange.read(settings.max_query_bytes, "max_query_bytes", ticket.cover_bytes)
            if short := len(body) <= LIGHT_BYTES:
                query = kind(body, scope["query_string"], settings)
            else:
                ticket.cover_bytes(len(body))
                query = await self._aside(exchange, True, kind, body, scope["query_string"], settings)
            del body
            self._admit(query, ticket)

            served = self._catalog.served.get(query.index) or await self._catalog.find(query.index)
            if query.moment:
                served = await self._revisions.at(served, query.moment, exchange)
            if light := short and query.is_light:
                request = query.prepare(served)
            elif query.shapes is None:
                request = await self._aside(exchange, not short, query.prepare, served)
            else:
                request = await self._aside_for_shapes(exchange, not short, query.prepare, served)
                ticket.cover(request.pieces)

            answer = await self._batcher.answer(served, request, exchange, ticket)
            if query.options.radius is not None:
                ticket.cover(answer.result[answer.points].rows.size)

            if light and answer.result.rows.size <= BATCH_RESULTS:
                content = query.encode(served, answer)
            else:
                long = answer.result[answer.points].rows.size > BATCH_RESULTS or "geometry" in query.options.fields
                content = await self._aside(exchange, long, self._encode, query, served, answer)
                ticket.cover_bytes(len(content))
            check_answer_size(len(content), settings)
            headers = [(b"content-type", kind.media_type)]
            if kind is not JsonBody:
                headers.append((b"x-index-version", b"%d" % served.version.number))
                headers.append((b"x-index-revision", b"%d" % served.revision))
                headers.append((b"x-exact", b"true" if answer.result.exact else b"false"))
                if answer.result.unit:
                    # A CRS may name its unit anything.
                    headers.append((b"x-unit", quote(answer.result.unit, safe=" ").encode()))
            del query, request, answer
            await exchange.respond(200, headers, content)

    def _admit(self, query: Body, ticket: Ticket) -> None:
        settings = self._settings
        results = query.count * query.options.k
        if query.count > settings.max_points:
            sort = "points" if query.shapes is None else "shapes"
            raise LimitError(f"the query has {query.count:,} {sort}; max_points is {settings.max_points:,}")
        if results > settings.max_results:
            raise LimitError(f"the query asks for {results:,} matches; max_results is {settings.max_results:,}")
        ticket.cover(results if query.shapes is None else max(results, query.shapes.weight))

    def _encode(self, query: Body, served: Served, answer: Share) -> bytes | memoryview:
        if "geometry" in query.options.fields:
            # Its batch mates' records are no part of its answer, or of its limit.
            own = with_records_as_text(served, answer.result[answer.points], query.repeats_labels, self._settings)
            answer = Share(own, slice(0, len(own)), {})
        return query.encode(served, answer)
