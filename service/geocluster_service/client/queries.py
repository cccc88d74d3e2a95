"""The calls that search, as steps that a client can take with or without `await`."""

from typing import Any, cast

import httpx
import msgspec

from geocluster_core.errors import InputError, LimitError
from geocluster_core.options import PairOptions, as_builtins, for_nearest, for_radius
from geocluster_core.query.arguments import leading_shape
from geocluster_core.results import Found, Pairs, Within
from geocluster_service.client.connection import Connection, given
from geocluster_service.client.questions import Question
from geocluster_service.client.replies import Reply, joined, pairs_in
from geocluster_service.client.steps import ServerError, Steps
from geocluster_service.packing import MEDIA_TYPE, pack

# JSON has no infinity, and no two shapes are further apart than this.
LONGEST_RADIUS = 1e150


class Queries[Http: (httpx.Client, httpx.AsyncClient)](Connection[Http]):
    def _query(self, /, points: Any, k: int = 1, **options: Any) -> Steps[Found]:
        """The k nearest shapes of each point or shape, with the arguments of `Index.query`.

        With the `min_revision` and `version` of an `Edited`, any replica waits until it has that edit.
        """
        found = cast("Found", (yield from self._ask(points, **for_nearest(k, options))))
        return found.shaped(leading) if (leading := leading_shape(points)) else found

    def _within(self, /, points: Any, radius: Any, **options: Any) -> Steps[Within]:
        """Every shape no further than `radius` from each point or shape, as from `Index.within`. See `query`."""
        return cast("Steps[Within]", self._ask(points, **for_radius(radius, options)))

    def _contains(self, /, points: Any, **options: Any) -> Steps[Within]:
        """Every shape that holds each point, as from `Index.contains`. The rest is as for `query`."""
        return self._within(points, 0.0, contains=True, **options)

    def _pairs(
        self, /, radius: float, *, min_revision: int | None = None, version: int | None = None, **options: Any
    ) -> Steps[Pairs]:
        """Each pair of the index's own shapes within `radius`, as from `Index.pairs`. It takes one request."""
        checked = PairOptions.parse({"radius": radius, **options})
        document = msgspec.to_builtins(checked) | {"radius": min(checked.radius, LONGEST_RADIUS)}
        body = pack(document | _least(min_revision, version), {})
        response = yield from self._send("POST", f"{self._path}/pairs", MEDIA_TYPE, content=body)
        return pairs_in(Reply(response.content))

    def _ask(
        self,
        points: Any,
        /,
        *,
        exclude: Any = None,
        match: Any = None,
        heading: Any = None,
        min_revision: int | None = None,
        version: int | None = None,
        **options: Any,
    ) -> Steps[Found | Within]:
        """Rows mean something only within a revision, so the query starts again if the server loses its revision."""
        question, least = Question(self.index, points, options, exclude, match, heading), _least(min_revision, version)
        for _ in range(self._retries + 1):
            if answers := (yield from self._ask_in_chunks(question, least)):
                return joined(answers)
        raise ServerError(f"index {self.index!r} lost the revision of every attempt at the query", "conflict")

    def _ask_in_chunks(self, question: Question, least: dict[str, Any]) -> Steps[list[Reply] | None]:
        """Chunks shrink until they fit the server's limits. None if the revision that answered the first is gone."""
        answers: list[Reply] = []
        start, count, most = 0, question.count, question.count
        while start < count or not answers:
            size = min(question.fitting(start, self._chunk), most, count - start)
            if answers:
                moment = {"version": answers[0].summary.version, "revision": answers[0].summary.revision}
            else:
                moment = least | {"hold": True} if size < count else least
            body = question.body(slice(start, start + size), moment)
            try:
                response = yield from self._send("POST", "/query", content=body, media_type=MEDIA_TYPE)
            except InputError as error:
                if answers and error.code == "conflict":
                    return None
                if not isinstance(error, LimitError) or size <= 1:
                    if error.row is not None and error.subject in ("point", "shape"):
                        error.place(start + error.row, error.subject)
                    raise
                most = size // 2
            else:
                answers.append(Reply(response.content))
                # Versions are numbered from 1 again after a deletion.
                if answers[-1].summary.job != answers[0].summary.job:
                    return None
                start += size
        return answers


def _least(min_revision: int | None, version: int | None) -> dict[str, Any]:
    moment: dict[str, Any] = as_builtins(given(min_revision=min_revision, version=version), "bad option")
    return moment
