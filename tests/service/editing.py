"""Small edits to an index named `a`, through a replica in this process or through a server."""

from geocluster_core import Shapes
from geocluster_service.edits import log
from geocluster_service.service import Service
from geocluster_service.settings import Settings
from tests.service.journals import point
from tests.service.roads import publish


def start(models, name):
    publish(models, name, Shapes.from_records([point("first", 0, 0)]))


def put(id_, x=1, **options):
    return {"put": [point(id_, x, 0)]} | options


def write(replica, *ids):
    """Put each in a record of its own. Gives the log's last segment, and where its last record starts."""
    for id_ in ids:
        replica.commit(put(id_))
    store, job = replica.jobs.store, replica.journal.version.job
    path = store.log_path(replica.name, job, store.segments(replica.name, job)[-1])
    return path, log.read(path, log.End())[1].last


def edit(server, document, name="a"):
    return server.http.post(f"/index/{name}/shapes", json=document)


def served(server, name="a"):
    """The revision and the sorted ids, by a query that does not make the server look in the folder."""
    response = server.query(name, [[0, 0]], k=1000)
    assert response.status_code == 200, response.text
    return response.json()["revision"], sorted(response.json()["ids"][0])


def service_of(jobs):
    return Service(Settings(models=str(jobs.store.folder), device="cpu"))
