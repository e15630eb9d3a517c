"""What each local queue has used lately, in the queues that admit by that.

As in Kueue, what gangs hold is sampled at intervals, and each admission adds one interval's worth
at once. So the order changes only at those two moments, and short gangs are counted too.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from muster.core.cache.quota_tree import QuotaTree
from muster.core.model.gang import Gang
from muster.core.model.past_usage import Consumed, Scale, Standing, plus, rounded
from muster.core.model.queues import QueueConfig
from muster.core.model.resources import ONE, Resources, Usage, total


class AccountKey(NamedTuple):
    """Names, so that a local queue which is deleted and created again keeps its usage."""

    queue: str
    namespace: str
    local_queue: str


class Account(NamedTuple):
    consumed: Consumed
    sampled_at: float


class PastUsage:
    def __init__(self) -> None:
        self.accounts: dict[AccountKey, Account] = {}
        self.scales: dict[str, Scale] = {}  # of each queue that admits by usage
        self.sampled_at = -math.inf
        self._config = QueueConfig()

    def configure(self, config: QueueConfig, tree: QuotaTree) -> None:
        self._config, self.scales = config, {}
        for name, queue in config.queues.items():
            if queue.by_usage:
                lendable = tree.queues[name].lendable
                available = Resources({fr.resource: lendable[fr.resource] for fr in queue.quotas})
                self.scales[name] = config.admission_fair_sharing.scale(available)
        self.accounts = {key: each for key, each in self.accounts.items() if self._is_kept(key)}

    def _is_kept(self, key: AccountKey) -> bool:
        """Usage outlasts a missing or broken queue, but not a namespace, whose name is reused."""
        config, queue = self._config, self._config.queues.get(key.queue)
        is_wanted = queue is None or queue.by_usage or not queue.groups
        return is_wanted and (key.namespace in config.namespaces or key[1:] in config.local_queues)

    def due_at(self) -> float:
        interval = self._config.admission_fair_sharing.sampling_interval
        return self.sampled_at + interval if self.scales else math.inf

    def key_of(self, queue: str, gang: Gang) -> AccountKey:
        local_queue = self._config.resolve(gang.namespace, gang.local_queue)
        return AccountKey(queue, gang.namespace, local_queue)

    def standing(self, key: AccountKey) -> Standing:
        account, local = self.accounts.get(key), self._config.local_queues.get(key[1:])
        consumed = account.consumed if account else {}
        return Standing(self.scales[key.queue], consumed, local.weight if local else ONE)

    def of(self, queue: str, gang: Gang) -> float:
        """The usage of the gang's local queue. In a queue that does not admit by it, all have 0."""
        return self.standing(self.key_of(queue, gang)).usage if queue in self.scales else 0.0

    def precedes(self, queue: str, gang: Gang, other: Gang) -> bool:
        """Whether the first gang is ahead in the queue's line."""
        ours, theirs = self.of(queue, gang), self.of(queue, other)
        return gang.precedes(other) if ours == theirs else ours < theirs

    def outranks(self, queue: str, gang: Gang, other: Gang) -> bool:
        """Whether it is ahead for a better reason than its age."""
        ours, theirs = self.of(queue, gang), self.of(queue, other)
        return gang.outranks(other) if ours == theirs else ours < theirs

    def add_entry_penalty(self, queue: str, gang: Gang, usage: Usage) -> None:
        self._add(self.key_of(queue, gang), usage, self.scales[queue].entry_penalty)

    def sample(self, now: float, holders: Iterable[tuple[str, Gang, Usage, float]]) -> None:
        """`holders` has each admitted gang's queue, what it holds there, and since when."""
        settings, before = self._config.admission_fair_sharing, self.accounts
        self.accounts, previous, self.sampled_at = {}, self.sampled_at, now
        for key, account in before.items():
            kept = 1 - settings.weight_of_last(now - account.sampled_at)
            consumed = rounded({name: amount * kept for name, amount in account.consumed.items()})
            if consumed and settings.half_life:
                self.accounts[key] = Account(consumed, now)
        for queue, gang, usage, admitted_at in holders:
            key = self.key_of(queue, gang)
            counted_until = before[key].sampled_at if key in before else previous
            self._add(key, usage, settings.weight_of_last(now - max(admitted_at, counted_until)))

    def _add(self, key: AccountKey, usage: Usage, factor: float) -> None:
        account = self.accounts.get(key, Account({}, self.sampled_at))
        amounts = total(Resources({fr.resource: amount}) for fr, amount in usage.items())
        if consumed := plus(account.consumed, amounts, factor):
            self.accounts[key] = account._replace(consumed=consumed)
