"""Locks on files, which the kernel drops when their holder dies."""

import errno
import fcntl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Where flock is emulated by a lock that belongs to the process, one thread's closing the file would drop another's.
_turns: dict[Path, threading.Lock] = {}


@contextmanager
def holding(path: Path, exclusive: bool, wait: bool = True) -> Iterator[None]:
    """An exclusive lock creates its file. Without `wait`, one that is taken raises BlockingIOError."""
    turn = _turns.setdefault(path, threading.Lock())
    if not turn.acquire(wait):
        raise BlockingIOError(errno.EAGAIN, "this process holds the lock")
    try:
        with path.open("ab" if exclusive else "rb", buffering=0) as file:
            fcntl.flock(file, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB))
            yield
    finally:
        turn.release()
