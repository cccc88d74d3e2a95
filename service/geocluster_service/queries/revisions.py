"""Queries that say which revision is to answer them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from geocluster_service.catalog import Catalog, Served
from geocluster_service.http.exchange import Exchange
from geocluster_service.problems import RefusalError
from geocluster_service.queries.body import Moment

# Revisions of one index share most of their memory.
MOST_HELD = 64

type Key = tuple[str, int, int]


class Revisions:
    def __init__(self, catalog: Catalog, hold_seconds: float) -> None:
        self._catalog, self._hold_seconds = catalog, hold_seconds
        # By name, version and revision, with the longest unused first.
        self._held: dict[Key, tuple[Served, asyncio.TimerHandle]] = {}
        self._replaying, self._thread = asyncio.Lock(), ThreadPoolExecutor(1, "replays")

    async def at(self, latest: Served, moment: Moment, exchange: Exchange) -> Served:
        served = latest
        if moment.revision is not None:
            version = latest.version.number if moment.version is None else moment.version
            served = await exchange.while_wanted(self._exactly, (latest.name, version, moment.revision))
        elif moment.min_revision is not None and not _has(latest, moment):
            served = await exchange.while_wanted(self._at_least, latest.name, moment)
        if moment.hold or moment.revision is not None:
            self._hold(served)
        return served

    async def _at_least(self, name: str, moment: Moment) -> Served:
        """Revisions start again with each version, so there is no waiting for one of another version."""
        catalog = self._catalog
        if following := catalog.follow_edits(name):
            await asyncio.shield(following)
        served = catalog.served.get(name)
        if not (served and _has(served, moment)):
            served = await catalog.find(name)
        while not _has(served, moment) and moment.version in (None, served.version.number):
            await catalog.advance()
            served = catalog.served.get(name) or await catalog.find(name)
        return served

    async def _exactly(self, key: Key) -> Served:
        """One that this server does not hold is made again from the log."""
        if held := self._find_held(key):
            return held
        name, version, revision = key
        served = await self._catalog.find(name)
        if _key_of(served) == key:
            return served
        async with self._replaying:
            if held := self._find_held(key):
                return held
            journal = self._catalog.journals.get(name)
            if journal and journal.version.number == version:
                index = await asyncio.wrap_future(self._thread.submit(journal.index_at, revision))
                if index is not None:
                    return self._hold(Served(name, journal.version, index, revision))
        raise RefusalError("conflict", f"this server no longer has revision {revision} of version {version}")

    def _find_held(self, key: Key) -> Served | None:
        """An index that is deleted and made again has the same numbers."""
        held = self._held.get(key)
        return held[0] if held and self._catalog.is_stored(held[0]) else None

    def _hold(self, served: Served) -> Served:
        key = _key_of(served)
        if key in self._held or len(self._held) >= MOST_HELD:
            self._held.pop(key if key in self._held else next(iter(self._held)))[1].cancel()
        self._held[key] = served, asyncio.get_running_loop().call_later(self._hold_seconds, self._held.pop, key)
        return served


def _key_of(served: Served) -> Key:
    return served.name, served.version.number, served.revision


def _has(served: Served, moment: Moment) -> bool:
    return served.revision >= (moment.min_revision or 0) and moment.version in (None, served.version.number)
