import asyncio
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
import shapely

from geocluster_core import Index, LimitError, Shapes
from geocluster_core.options import QueryOptions
from geocluster_service.catalog import Served
from geocluster_service.http.exchange import Exchange
from geocluster_service.metrics import Metrics
from geocluster_service.problems import RefusalError
from geocluster_service.queries import kernels
from geocluster_service.queries.admission import Admission, Ticket
from geocluster_service.queries.batcher import Batcher
from tests.service.roads import scatter


@pytest.fixture(scope="module")
def served(roads):
    index = Index.build(Shapes.from_records(roads.records), effort="quick")
    return Served("roads", SimpleNamespace(job="job", info=index.info), index)


def ask_together(served, questions, max_results=10**6, leaves=False):
    """The distances, or the error, for each (point, options), all of them queued before any is answered."""

    async def receive():
        return {"type": "http.disconnect"} if leaves else await asyncio.Future()

    async def ask(batcher, point, options):
        exchange = Exchange({"headers": []}, receive, None)
        request = served.index.prepare([point], QueryOptions(**options))
        answer = await batcher.answer(served, request, exchange, Ticket(Admission(10**6)))
        return answer.result[answer.points].lists("distances")[0]

    async def hold_up_the_loop():
        time.sleep(0.02)

    async def ask_all():
        batcher = Batcher(Metrics(), max_results)
        asked = [ask(batcher, *question) for question in questions]
        return (await asyncio.gather(*asked, hold_up_the_loop(), return_exceptions=True))[:-1]

    return asyncio.run(ask_all())


def test_requests_with_different_options_are_not_mixed_up(served, roads):
    points, ks = scatter(30), [1, 2, 3] * 10
    answers = ask_together(served, [(point, {"k": k}) for point, k in zip(points, ks, strict=True)])
    assert answers == [pytest.approx(sorted(row)[:k]) for row, k in zip(roads.distances(points), ks, strict=True)]


def test_a_request_that_finds_too_much_fails_alone(served, roads):
    edge, middle, options = [-450, 500], [500, 500], {"radius": 500}
    few = (roads.distances([edge]) <= 500).sum()
    first, greedy, last = ask_together(served, [(point, options) for point in (edge, middle, edge)], 100)
    assert isinstance(greedy, LimitError)
    assert len(first) == len(last) == few > 0


def test_a_queued_request_whose_client_has_left_is_dropped(served):
    (error,) = ask_together(served, [([0, 0], {})], leaves=True)
    assert error.code == "client_left"


def ask_with(batcher, served, asking, seconds=600):
    async def ask():
        exchange = Exchange({"headers": []}, asyncio.Future, None)
        exchange.set_deadline(seconds)
        answer = await batcher.answer(served, served.index.prepare(asking, {}), exchange, Ticket(Admission(10**6)))
        return answer.result[answer.points].distances.ravel()

    return ask()


def test_shapes_share_a_batch(served, roads, monkeypatch):
    """Whatever this machine's speed, all fit in one turn."""
    monkeypatch.setattr("geocluster_service.queries.batcher.TURN_SECONDS", 10)
    monkeypatch.setattr("geocluster_service.queries.engine.TURN_LIMIT", 600)
    shapes, metrics = shapely.buffer(shapely.points(scatter(8)), np.arange(1, 9), quad_segs=2), Metrics()

    async def ask_all():
        batcher = Batcher(metrics, 10**6)
        await ask_with(batcher, served, shapes[:1])
        return await asyncio.gather(*(ask_with(batcher, served, [shape]) for shape in shapes))

    distances = np.concatenate(asyncio.run(ask_all()))
    assert distances == pytest.approx(shapely.distance(shapes[:, None], roads.lines).min(axis=1))
    assert metrics.batches["cpu"] == 2


def test_while_kernels_compile_points_are_answered_and_shapes_keep_their_deadlines(served, monkeypatch):
    compiled, rehearsals, segment = threading.Event(), [], [shapely.LineString([(0, 0), (1, 1)])]
    monkeypatch.setattr(kernels, "_rehearse", lambda *_: rehearsals.append(compiled.wait(600)))

    async def ask_all():
        batcher = Batcher(Metrics(), 10**6)
        try:
            with pytest.raises(RefusalError, match="in time"):
                await ask_with(batcher, served, segment, 0.05)
            patient = asyncio.ensure_future(ask_with(batcher, served, segment))
            assert await ask_with(batcher, served, [[0, 0]]) > 0
            assert not patient.done()
        finally:
            compiled.set()
        return await patient

    assert asyncio.run(ask_all()) == served.index.query(segment).distances[0]
    assert rehearsals == [True]
