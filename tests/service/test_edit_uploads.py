"""Edits that are replayed on an upload which differs from the version that took them."""

import asyncio

import numpy as np
import pyarrow as pa

from geocluster_service.edits.changes import Edit, change_of
from geocluster_service.edits.journal import Limits
from geocluster_service.edits.proposals import Proposal
from tests.service.editing import put, service_of
from tests.service.journals import Replica, accept, point, run_next
from tests.service.roads import arrow


def as_table(info, **columns):
    return Proposal(change_of(Edit(arrow(pa.table(columns)), is_arrow=True), info))


def test_edits_during_an_upload_in_another_crs_are_reprojected(jobs):
    accept(jobs, [point("first", 0, 0)], crs="EPSG:4326")
    run_next(jobs)
    replica = Replica(jobs)
    accept(jobs, [point("new", 0, 0), point("gone", 9, 9)], crs="EPSG:3857")
    replica.commit(put("degrees", 1), put("metres", 500, crs="EPSG:3857"), {"delete": ["gone"]})
    replica.journal.commit([as_table(replica.journal.version.info, id=["table"], lon=[2.0], lat=[0.0])], Limits())
    run_next(jobs)
    assert replica.state() == (4, ["degrees", "metres", "new", "table"])
    places = [record["at"] for record in replica.journal.index.get(["degrees", "table", "metres"])]
    np.testing.assert_allclose(places, [[111_319.4908, 0], [222_638.9816, 0], [500, 0]], atol=1e-3)


def test_an_upload_with_other_dimensions_takes_the_deletes_and_patches_that_it_can(jobs):
    replica = Replica(jobs)
    accept(jobs, [point("first", 0, 0, 0), point("gone", 1, 1, 1), point("moved", 2, 2, 2)])
    patches = [{"id": id_, "properties": {"seen": True}} for id_ in ("first", "flat")]
    assert replica.commit(put("flat"), put("moved", delete=["gone"], patch=patches, ttl=900)) == [1, 2]
    replica.journal.commit([as_table(replica.journal.version.info, id=["table"], x=[2.0], y=[0.0])], Limits())
    run_next(jobs)
    assert replica.state() == (3, ["first", "moved"])
    assert replica.journal.index.get(["first", "moved"])[0] == point("first", 0, 0, 0, seen=True)
    assert "the shape is 2D" in str(replica.commit(put("flat"))[0])
    assert replica.commit({"put": [point("solid", 1, 2, 3)]}) == [4]


def test_a_table_that_waits_through_a_swap_is_applied_as_it_will_be_replayed(jobs):
    async def check():
        service = service_of(jobs)
        version = (await service.catalog.find("a")).version
        table = as_table(version.info, id=["b"], x=[1.0], y=[2.0], lon=[3.0], lat=[4.0])._replace(read_for=version.job)
        accept(jobs, [point("new", 0, 0)], crs="EPSG:4326")
        run_next(jobs)
        assert (await service.editor.submit("a", table, np.inf)).version == 2
        return service.catalog.served["a"].index.get(["b"])

    assert asyncio.run(check()) == Replica(jobs).journal.index.get(["b"])
