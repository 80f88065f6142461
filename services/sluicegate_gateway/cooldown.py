"""Pausing an account that keeps being blocked, since a jailbreak is found by retrying.

A pause follows from decision events alone, so every replica that reads them finds the same one.
"""

import threading
import time
from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass, field

from cachetools import LRUCache

from sluicegate.errors import WaitError
from sluicegate.runtime import metrics
from sluicegate.runtime.config import Config, Cooldown
from sluicegate.v1.decision_pb2 import ACTION_BLOCKED, SOURCE_INQUIRY, SOURCE_LIVE, Decision

_TENANT_ACCOUNTS = 100_000


@dataclass(slots=True)
class _Account:
    blocks: list[tuple[float, str, int]] = field(default_factory=list)
    until: float = 0

    def add(self, block: tuple[float, str, int], rule: Cooldown) -> None:
        """Events come at least once, and those of two fusion replicas in either order."""
        if block in self.blocks:
            return
        insort(self.blocks, block)
        for (first, *_), (last, *_) in zip(
            self.blocks, self.blocks[rule.blocks - 1 :], strict=False
        ):
            if last - first <= rule.within:
                self.until = max(self.until, last + rule.pause)
        del self.blocks[: -4 * rule.blocks]


class Cooldowns:
    def __init__(self, config: Config) -> None:
        self._rules = {name: t.cooldown for name, t in config.tenants.items() if t.cooldown}
        self._accounts = {name: LRUCache[str, _Account](_TENANT_ACCOUNTS) for name in self._rules}
        self._lock = threading.Lock()
        self.reach = max((rule.within + rule.pause for rule in self._rules.values()), default=0)
        """How many seconds back a block can still matter."""

    def take(self, decisions: Iterable[Decision]) -> None:
        for each in decisions:
            counts = each.action == ACTION_BLOCKED and each.source in (SOURCE_LIVE, SOURCE_INQUIRY)
            if counts and each.account and (rule := self._rules.get(each.tenant)):
                with self._lock:
                    account = self._accounts[each.tenant].setdefault(each.account, _Account())
                account.add((each.time.ToMilliseconds() / 1000, each.id, each.choice), rule)

    def require_free(self, tenant: str, account: str) -> None:
        with self._lock:
            known = self._accounts[tenant].get(account) if tenant in self._accounts else None
        if known and (wait := known.until - time.time()) > 0:
            metrics.COOLDOWNS.inc()
            raise WaitError("This account is paused after repeated blocks.", "account_paused", wait)
