"""Any order of edits, compactions, uploads, rollbacks and restarts leaves two replicas equal to a dictionary."""

import math
import tempfile
import time
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from geocluster_core import InputError
from geocluster_service.builds.jobs import Jobs
from geocluster_service.edits.journal import Journal
from geocluster_service.live.compaction import queue_training
from geocluster_service.problems import RefusalError
from geocluster_service.store import Store
from tests.service.journals import Replica, accept, point, run_next

IDS = [*"abcdefgh", 1, 2, "1"]
POINTS = np.random.default_rng(0).uniform(-2, 22, (6, 2))
K = 3
clock = SimpleNamespace(now=0.0, time=lambda: clock.now, thread_time=time.thread_time)

sides = st.sampled_from([0, 1])
seeds = st.integers(0, 2**16)


def random_record(random, id_):
    start, properties = random.integers(0, 20, 2), {"free": bool(random.integers(2))}
    if random.integers(2):
        return point(id_, *start.tolist(), **properties)
    end = start + random.integers(1, 4, 2)
    return {"type": "segment", "a": start.tolist(), "b": end.tolist(), "id": id_, "properties": properties}


def shuffled(random, ids):
    return [ids[place] for place in random.permutation(len(ids))]


def random_records(seed):
    random = np.random.default_rng(seed)
    return [random_record(random, id_) for id_ in shuffled(random, IDS)[: random.integers(1, len(IDS))]]


def random_edit(seed, present):
    """Some patch an id that is not `present`."""
    random = np.random.default_rng(seed)
    ids, (puts, deletes, patches) = shuffled(random, IDS), random.integers(0, [3, 3, 5])
    patchable = [id_ for id_ in ids[puts + deletes :] if id_ in present or random.random() < 0.15]
    changes = [{"free": False}, {"free": True, "load": seed}, {"load": None}, {}]
    return {
        "put": [random_record(random, id_) for id_ in ids[:puts]],
        "delete": ids[puts : puts + deletes],
        "patch": [{"id": id_, "properties": changes[random.integers(4)]} for id_ in patchable[:patches]],
        "ttl": [None, None, 1, 3][random.integers(4)],
    }


def distances_to(record):
    if record["type"] == "point":
        return np.linalg.norm(POINTS - record["at"], axis=1)
    offsets, along = POINTS - record["a"], np.subtract(record["b"], record["a"])
    return np.linalg.norm(offsets - np.clip(offsets @ along / (along @ along), 0, 1)[:, None] * along, axis=1)


@dataclass
class Model:
    """A version, or an upload that is to be one."""

    job: str
    records: dict
    expiries: dict = field(default_factory=dict)
    revision: int = 0

    def apply(self, edit):
        """A patch of an id that it lacks is skipped."""
        self.revision += 1
        expiry = clock.now + (edit.get("ttl") or math.inf)
        for record in edit.get("put", []):
            self.records[record["id"]], self.expiries[record["id"]] = record, expiry
        for id_ in edit["delete"]:
            self.records.pop(id_, None)
        for patch in edit.get("patch", []):
            if record := self.records.get(id_ := patch["id"]):
                self.records[id_] = record | {"properties": record["properties"] | patch["properties"]}
                if edit["ttl"]:
                    self.expiries[id_] = expiry

    def due(self, now):
        return {id_ for id_ in self.records if self.expiries.get(id_, math.inf) <= now}

    def check(self, journal):
        index = journal.index
        assert (journal.version.job, journal.revision, len(index)) == (self.job, self.revision, len(self.records))
        assert set(index.ids.tolist()) == set(self.records)
        assert index.get(IDS) == [self.records.get(id_) for id_ in IDS]
        for now in (clock.now, clock.now + 1, clock.now + 9):
            assert set(index.expired(now)) == self.due(now)
        distances = {id_: distances_to(record) for id_, record in self.records.items()}
        free = {id_: each for id_, each in distances.items() if self.records[id_]["properties"]["free"]}
        for where, passing in ((None, distances), ({"free": True}, free)):
            found, count = index.query(POINTS, K, where=where), min(K, len(passing))
            expected = np.sort([*passing.values(), *np.full((K, len(POINTS)), np.inf)], axis=0)[:K].T
            np.testing.assert_allclose(found.distances, expected, atol=1e-9)
            for place, ids in enumerate(found.ids[:, :count].tolist()):
                assert len(set(ids)) == count
                assert [passing[id_][place] for id_ in ids] == pytest.approx(expected[place, :count])


class Folder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.jobs = Jobs(Store(self.folder.name))
        self.current, self.previous, self.uploads = None, None, []
        # For each compaction that has not ended, the job of its version.
        self.compactions = {}
        clock.now = 1000.0

    def teardown(self):
        self.folder.cleanup()

    @initialize(seed=seeds)
    def first_version(self, seed):
        self.upload(seed)
        self.finish_a_job()
        self.replicas = [Replica(self.jobs), Replica(self.jobs)]

    @rule(side=sides, group=st.lists(seeds, min_size=1, max_size=4))
    def edit(self, side, group):
        edits = [random_edit(seed, self.current.records) for seed in group]
        for edit, outcome in zip(edits, self.replicas[side].commit(*edits), strict=True):
            if all(patch["id"] in self.current.records for patch in edit["patch"]):
                for model in (self.current, *self.uploads):
                    model.apply(edit)
                assert outcome == self.current.revision
            else:
                assert isinstance(outcome, InputError)
                assert "no shape has the id" in str(outcome)

    @rule(steps=st.lists(st.tuples(sides, seeds, st.booleans()), min_size=2, max_size=4))
    def edit_and_checkpoint_before_anyone_follows(self, steps):
        for side, seed, checkpoints in steps:
            self.edit(side, [seed])
            if checkpoints:
                self.checkpoint(side)

    @rule(side=sides, seconds=st.sampled_from([0.5, 1, 2]))
    def expire(self, side, seconds):
        clock.now += seconds
        due = self.current.due(clock.now)
        assert self.replicas[side].run(Journal.expire) == len(due)
        if due:
            self.current.apply({"delete": due})

    @rule(side=sides)
    def checkpoint(self, side):
        self.replicas[side].checkpoint()

    @rule(side=sides, seed=seeds)
    def start_a_checkpoint_and_crash(self, side, seed):
        self.replicas[side].run(Journal.start_segment)
        self.restart(side)
        self.edit(1 - side, [seed])

    @rule(side=sides, meanwhile=st.lists(seeds, max_size=2))
    def start_a_compaction(self, side, meanwhile):
        self.checkpoint(side)
        is_queued = self.current.job in self.compactions.values()
        if not is_queued and (self.uploads or self.replicas[side].journal.version.base == self.current.revision):
            with pytest.raises(RefusalError, match=r"no edits to compact|about to be replaced"):
                queue_training(self.jobs, "a", "request")
            return
        job = queue_training(self.jobs, "a", "request")
        assert (job.id in self.compactions) == is_queued
        self.compactions[job.id] = self.current.job
        self.edit_and_checkpoint_before_anyone_follows([(side, seed, seed % 2) for seed in meanwhile])

    @precondition(lambda self: len(self.uploads) < 2)
    @rule(seed=seeds)
    def upload(self, seed):
        records = random_records(seed)
        self.uploads.append(Model(accept(self.jobs, records), {record["id"]: record for record in records}))
        self.compactions.clear()

    @precondition(lambda self: not self.uploads)
    @rule(side=sides, seed=seeds)
    def edit_while_an_upload_is_built(self, side, seed):
        self.upload(seed)
        self.edit(side, range(seed, seed + 4))
        self.finish_a_job()

    @precondition(lambda self: self.uploads or self.compactions)
    @rule()
    def finish_a_job(self):
        job = run_next(self.jobs)
        if job.kind == "compaction":
            is_wanted = self.compactions.pop(job.id) == self.current.job
            assert job.status == ("succeeded" if is_wanted else "canceled")
        else:
            self.current, self.previous = self.uploads.pop(0), self.current
            assert (job.id, job.status) == (self.current.job, "succeeded")

    @precondition(lambda self: self.uploads or self.compactions)
    @rule(side=sides, seed=seeds)
    def finish_a_job_and_edit_before_anyone_follows(self, side, seed):
        self.finish_a_job()
        self.edit(side, [seed])

    @precondition(lambda self: self.uploads or self.compactions)
    @rule(place=st.sampled_from([0, -1]))
    def cancel(self, place):
        job_id = [*self.compactions, *(upload.job for upload in self.uploads)][place]
        assert self.jobs.cancel(job_id).status == "canceled"
        self.compactions.pop(job_id, None)
        self.uploads = [upload for upload in self.uploads if upload.job != job_id]

    @precondition(lambda self: self.previous)
    @rule()
    def roll_back(self):
        with self.jobs.store.locked():
            self.jobs.store.roll_back("a")
        self.current, self.previous = self.previous, self.current

    @rule(side=sides)
    def restart(self, side):
        self.jobs.sweep()
        self.replicas[side].restart()

    @invariant()
    def both_replicas_agree_with_the_model(self):
        for replica in self.replicas:
            self.current.check(replica.refresh())

    @invariant()
    def nothing_is_kept_for_a_job_that_has_ended(self):
        store, uploads = self.jobs.store, {upload.job for upload in self.uploads}
        pointer = store.pointer("a")
        assert set(pointer.awaited) == uploads
        assert {version.compaction[0] for version in pointer.versions if version.compaction} == set(self.compactions)
        logged = {path.name.partition(".")[0] for path in store.folder.glob("a/*.log")}
        assert logged <= uploads | {version.job for version in pointer.versions}
        assert len(list(store.folder.glob("a/*.gci"))) == len(pointer.versions)


def test_two_replicas_agree_with_a_dictionary_after_every_step(monkeypatch, long_form):
    monkeypatch.setattr("geocluster_core.edit.revise.SMALLEST", 2)
    monkeypatch.setattr("geocluster_core.index.time", clock)
    monkeypatch.setattr("geocluster_service.edits.journal.time", clock)
    examples, steps = (600, 60) if long_form else (20, 35)
    run_state_machine_as_test(Folder, settings=settings(max_examples=examples, stateful_step_count=steps))
