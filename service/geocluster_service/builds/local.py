"""Building in this process, with a progress bar, for the command line."""

import time
from collections.abc import Callable
from typing import Any

from geocluster_core.index import Index
from geocluster_core.shapes import Shapes
from geocluster_core.terminal import progress_bar
from geocluster_service.builds.jobs import OUTPUT, Jobs
from geocluster_service.store import Store, Version, check_name


def build(read: Callable[[], Shapes], **options: Any) -> tuple[Index, float]:
    """Build an index and compile its kernels, so that a server finds them cached. Also gives the seconds."""
    started = time.monotonic()
    with progress_bar(None) as report:
        index = Index.build(read(), progress=report, **options)
        report("compiling", 0.99)
        index.warm()
    return index, time.monotonic() - started


def publish(store: Store, name: str, index: Index, seconds: float, replace: bool = True) -> Version:
    """Make `index` the current version of `name`, unless there is one and `replace` is false."""
    check_name(name)
    with Jobs(store).reserve() as workspace:
        try:
            index.save(workspace.folder / OUTPUT)
            with store.locked():
                if store.has(name) and not replace:
                    return store.pointer(name).current
                return store.publish(name, workspace.folder / OUTPUT, workspace.id, index.info, seconds)
        finally:
            workspace.discard()
