"""How servers and workers prompt each other: a queue of builds one way, change notices the other.

Prompts only save time. Everyone also looks in the models folder twice a second, so a lost one loses nothing.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Protocol

from geocluster_core.errors import InputError
from geocluster_service.logs import log

POLL_SECONDS = 0.5
QUEUE, CHANNEL = "geocluster-builds", "geocluster-changes"
# With no worker, offers would pile up.
MOST_OFFERS = 100

# It is given the name of an index that was edited, or nothing for any other change.
type Notice = Callable[[str], object]


class Bus(Protocol):
    """No method raises, or blocks for more than a few seconds."""

    connected: bool

    def offer(self) -> None:
        """Wake one worker."""

    def await_offer(self) -> None:
        """Sleep until woken, or for about `POLL_SECONDS`."""

    def announce(self) -> None:
        """Tell every server that a job has ended or an index has changed."""

    def announce_edit(self, name: str) -> None:
        """Tell the other servers that an index's log has grown. This does not block at all."""

    def listen(self, notice: Notice) -> None:
        """Have `notice` called, on any thread, at each announcement."""


class LocalBus:
    """For a server that runs its own builds."""

    connected = True

    def __init__(self) -> None:
        self._offers = threading.Semaphore(0)
        self._listeners: list[Notice] = []

    def offer(self) -> None:
        self._offers.release()

    def await_offer(self) -> None:
        self._offers.acquire(timeout=POLL_SECONDS)

    def announce(self) -> None:
        for notice in self._listeners:
            notice("")

    def announce_edit(self, name: str) -> None:
        pass

    def listen(self, notice: Notice) -> None:
        self._listeners.append(notice)


class RedisBus:
    """A list that wakes workers, and a channel that tells servers. Neither carries data: the folder does."""

    def __init__(self, url: str) -> None:
        # Only replicas pay for this import.
        import redis.backoff
        import redis.retry

        no_retry = redis.retry.Retry(redis.backoff.NoBackoff(), 0)
        try:
            self._redis = redis.from_url(url, socket_connect_timeout=1, socket_timeout=3, retry=no_retry)
        except ValueError:
            raise InputError("the Redis URL should look like redis://host:6379/0") from None
        self._failure = redis.RedisError
        self._sender, self._edited = secrets.token_hex(8), SimpleQueue[str]()
        self.connected = True

    def offer(self) -> None:
        if self.connected:
            with self._tolerating_outage():
                self._redis.lpush(QUEUE, b"")
                self._redis.ltrim(QUEUE, 0, MOST_OFFERS - 1)

    def await_offer(self) -> None:
        with self._tolerating_outage():
            self._redis.brpop([QUEUE], POLL_SECONDS)
        if not self.connected:
            time.sleep(POLL_SECONDS)

    def announce(self) -> None:
        if self.connected:
            with self._tolerating_outage():
                self._redis.publish(CHANNEL, b"")

    def announce_edit(self, name: str) -> None:
        self._edited.put(name)

    def listen(self, notice: Notice) -> None:
        threading.Thread(target=self._relay, args=[notice], name="notices", daemon=True).start()
        threading.Thread(target=self._publish_edits, name="announcements", daemon=True).start()

    def _publish_edits(self) -> None:
        while True:
            names = {self._edited.get(), *(self._edited.get() for _ in range(self._edited.qsize()))}
            for name in names if self.connected else ():
                with self._tolerating_outage():
                    self._redis.publish(CHANNEL, f"{self._sender} {name}")

    def _relay(self, notice: Notice) -> None:
        while True:
            with self._tolerating_outage(), self._redis.pubsub() as channel:
                channel.subscribe(CHANNEL)
                while self._redis.ping():
                    self._set_connected(True)
                    while message := channel.get_message(timeout=5):
                        data = message["data"] if message["type"] == "message" else b""
                        sender, _, name = data.decode(errors="replace").partition(" ")
                        if sender != self._sender:
                            notice(name)
            time.sleep(POLL_SECONDS)

    @contextmanager
    def _tolerating_outage(self) -> Iterator[None]:
        try:
            yield
        except self._failure as error:
            self._set_connected(False, type(error).__name__)
        else:
            self._set_connected(True)

    def _set_connected(self, connected: bool, cause: str | None = None) -> None:
        if connected != self.connected:
            log.warning("Redis is back" if connected else "Redis is down", extra={"cause": cause})
        self.connected = connected
