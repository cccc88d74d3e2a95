"""The one thread pool that serial, GIL-free kernels run in."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from threading import current_thread, main_thread


def usable_cores() -> int:
    """How many cores this process may run on."""
    return os.process_cpu_count() or 1


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="geocluster")


# A forked child inherits the pool but not its threads.
os.register_at_fork(after_in_child=_pool.cache_clear)


def each[Task, Result](
    work: Callable[[Task], Result],
    tasks: Iterable[Task],
    threads: int | None = None,
    stop: Callable[[], None] | None = None,
) -> list[Result]:
    """The result of each task, in order. After Ctrl-C or an error, `stop` is called to end those that are running."""
    tasks, threads = list(tasks), threads or usable_cores()
    # Only the main thread hears Ctrl-C, and not while it is in a kernel.
    if (threads == 1 or len(tasks) == 1) and not (stop and current_thread() is main_thread()):
        return [work(task) for task in tasks]
    try:
        return list(_pool(threads).map(work, tasks))
    except BaseException:
        if stop:
            stop()
        raise


def shares(count: int, most: int) -> list[slice]:
    """Cut `range(count)` into even slices of at most `most`."""
    parts = max(1, -(-count // most))
    return [slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]
