"""Replicas and workers in this process, for tests to which a real server adds nothing."""

import msgspec

from geocluster_core import Index, Shapes
from geocluster_service.builds import local
from geocluster_service.builds.jobs import ORDER, OUTPUT, UPLOAD, Order, Report
from geocluster_service.edits.changes import Edit, change_of
from geocluster_service.edits.journal import Journal, Limits
from geocluster_service.edits.log import OutOfStepError
from geocluster_service.edits.proposals import Proposal
from geocluster_service.live.compaction import write_checkpoint
from tests.service.processes import claim_oldest


def point(id_, *at, **properties):
    return {"type": "point", "at": list(at), "id": id_, "properties": properties}


def proposal(info, document):
    return Proposal(change_of(Edit(msgspec.json.encode(document)), info))


class Replica:
    """A journal that is loaded again when a catalog would load it again. `loads` counts the times."""

    def __init__(self, jobs, name="a"):
        self.jobs, self.name, self.loads = jobs, name, 0
        self.restart()

    def restart(self):
        self.journal = Journal.open(self.jobs.store, self.name, "cpu")
        self.loads += 1

    def run(self, work):
        try:
            return work(self.journal)
        except OutOfStepError:
            self.restart()
            return work(self.journal)

    def refresh(self):
        if not self.jobs.store.pointer(self.name).current.has_base_of(self.journal.version):
            self.restart()
        if self.journal.may_be_behind():
            self.run(Journal.catch_up)
        return self.journal

    def commit(self, *documents):
        """As one group. Gives each one's revision, or its error."""
        return self.run(lambda it: it.commit([proposal(it.version.info, each) for each in documents], Limits()))

    def checkpoint(self):
        index, revision = self.run(Journal.start_segment)
        write_checkpoint(self.jobs, self.name, self.journal.version, index, revision)

    def state(self):
        """The revision and the sorted ids, once it has caught up."""
        journal = self.refresh()
        return journal.revision, sorted(journal.index.ids.tolist())


def accept(jobs, records, name="a", crs=None):
    """Queue an upload, and give its job's id."""
    with jobs.reserve() as job_folder:
        (job_folder.path / UPLOAD).write_bytes(msgspec.json.encode(records))
        return jobs.accept(job_folder, name, Order("json", {"crs": crs}, {}), "request").id


def build_in(job_folder, store):
    """What a build process does."""
    order = msgspec.json.decode((job_folder.path / ORDER).read_bytes(), type=Order)
    upload = job_folder.path / UPLOAD
    if order.compacts:
        index, _ = local.compact(store, *order.compacts, upload, lambda *_: None, "cpu")
    else:
        shapes = Shapes.from_records(msgspec.json.decode(upload.read_bytes()), order.read["crs"])
        index = Index.build(shapes, effort="quick", device="cpu")
    index.save(job_folder.path / OUTPUT)
    return Report(info=index.info)


def run_next(jobs):
    """Build and publish the oldest job."""
    job, job_folder = claim_oldest(jobs, 3)
    with job_folder:
        job = jobs.conclude(job.id, build_in(job_folder, jobs.store))
        job_folder.discard()
    return job
