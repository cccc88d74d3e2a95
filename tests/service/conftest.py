import os
from contextlib import closing

import pytest

from geocluster_service.builds.jobs import Jobs
from geocluster_service.store import Store
from tests.service.editing import start
from tests.service.processes import PATIENCE, Launcher
from tests.service.roads import Roads


@pytest.fixture(scope="session")
def long_form():
    """GEOCLUSTER_LONG_TESTS=1 runs the chaos, overload and mutation tests at full length."""
    return bool(os.environ.get("GEOCLUSTER_LONG_TESTS"))


@pytest.fixture(scope="session")
def roads():
    return Roads()


@pytest.fixture
def launch(tmp_path):
    """Starts servers, workers and Redis of the test's own."""
    with closing(Launcher(tmp_path)) as launcher:
        yield launcher


@pytest.fixture(scope="session")
def server(tmp_path_factory, roads):
    """A server with default limits, but time to compile, and an index named `roads`. Tests leave both as they are."""
    with closing(Launcher(tmp_path_factory.mktemp("shared"))) as launcher:
        roads.publish(launcher.models, "roads")
        yield launcher.server(query_timeout=PATIENCE)


@pytest.fixture
def jobs(launch):
    """Of a folder whose index `a` has one shape, `first`."""
    start(launch.models, "a")
    return Jobs(Store(launch.models))
