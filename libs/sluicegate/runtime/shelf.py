"""The bundles that one process has loaded, kept in step with the plan."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from sluicegate.bundle.store import Bundle, open_bundle
from sluicegate.errors import BundleError, StageError
from sluicegate.runtime.failures import explain
from sluicegate.runtime.lifecycle import background
from sluicegate.runtime.plan import KEY, Plan, Report
from sluicegate.runtime.settings import Settings

_log = logging.getLogger(__name__)

Item = TypeVar("Item")

_LONGEST_BACKOFF = 30


class Shelf(Generic[Item]):
    """A new plan takes effect at once, even while a bundle is loading."""

    def __init__(
        self,
        stage: str,
        settings: Settings,
        base: Bundle,
        load: Callable[[Bundle], Awaitable[Item]],
    ) -> None:
        self._stage = stage.title()
        self._source = settings.plan
        self._base = base
        self._load = load
        self.plan = Plan.of(settings, base)
        self._items: dict[str, Item] = {}
        self._failures: dict[str, str] = {}
        self._retries: dict[str, tuple[float, float]] = {}
        """For each failed bundle, when to try again and how long the last wait was."""
        self._changed = asyncio.Event()

    def __contains__(self, digest: str) -> bool:
        return digest in self._items

    def __getitem__(self, digest: str) -> Item:
        if digest not in self._items:
            cause = self._failures.get(digest, "It has not loaded that one.")
            raise StageError(f"{self._stage} lacks the pinned bundle {digest}. {cause}")
        return self._items[digest]

    async def ready(self) -> bool:
        return self.plan.live <= self._items.keys()

    def report(self, in_use: Iterable[str] = ()) -> Report:
        return Report(
            loaded=frozenset(self._items),
            failures=self._failures,
            in_use=frozenset(in_use),
            assigned=self.plan.assignments,
        )

    def take(self, plan: Plan) -> None:
        """A plan for another model belongs to a release that is on its way in or out."""
        if plan.generator == self.plan.generator:
            self.plan = plan
        self._changed.set()

    @asynccontextmanager
    async def following(self) -> AsyncIterator["Shelf[Item]"]:
        """Enters once each bundle has been tried. With no operator to mend it, a failure raises."""
        async with AsyncExitStack() as stack:
            if self._source:
                stack.callback(self._watch(self._source))
                await self._changed.wait()
            await self._stock()
            await stack.enter_async_context(background(self._keep_stocked()))
            yield self

    def _watch(self, name: str) -> Callable[[], None]:
        from sluicegate.runtime import cluster  # Slow to import, and needed only in a cluster.

        loop = asyncio.get_running_loop()

        def read(maps: list[dict[str, Any]]) -> None:
            """A plan that is deleted or unreadable leaves the last one in force."""
            try:
                for text in filter(None, (each.get("data", {}).get(KEY) for each in maps)):
                    loop.call_soon_threadsafe(self.take, Plan.model_validate_json(text))
            except ValidationError:
                _log.error("The plan in %s is unreadable, so the last one stays.", name)
            loop.call_soon_threadsafe(self._changed.set)

        return cluster.mirror_plan(cluster.connect(), name, read).set

    async def _keep_stocked(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), 0.5 if self._failures else None)
            await self._stock()

    async def _stock(self) -> None:
        self._changed.clear()
        for held in (self._items, self._failures, self._retries):
            for digest in held.keys() - self.plan.bundles:
                del held[digest]
        live = self.plan.live
        for digest, location in sorted(self.plan.bundles.items(), key=lambda b: b[0] not in live):
            due, waited = self._retries.get(digest, (0, 0.25))
            if digest in self._items or time.monotonic() < due:
                continue
            try:
                self._items[digest] = await self._open(digest, location)
            except Exception as error:
                if not self._source:
                    raise
                cause, wait = str(explain(self._stage, error)), min(2 * waited, _LONGEST_BACKOFF)
                if cause != self._failures.get(digest):
                    _log.warning("Cannot load the bundle %s: %s", location, cause)
                self._failures[digest] = cause
                self._retries[digest] = (time.monotonic() + wait, wait)
            else:
                self._failures.pop(digest, None)
                _log.info("Loaded the bundle %s.", location)

    async def _open(self, digest: str, location: str) -> Item:
        if digest == self._base.digest:
            return await self._load(self._base)
        bundle = await asyncio.to_thread(open_bundle, location)
        if bundle.digest != digest:
            raise BundleError(f"{location} now holds another bundle. Give each its own place.")
        return await self._load(bundle)
