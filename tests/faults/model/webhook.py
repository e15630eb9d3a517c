"""A site's webhook, which adds a sidecar to every pod of a job."""

import asyncio
import math

from tests.faults.invariants.snapshot import SIDECAR, UNFORESEEN_SIDECAR, job_uid
from tests.support.manifests import GPU, container

# Each makes something else scarce: a ResourceQuota, a node's CPUs, or a queue's GPUs.
_REQUESTS = ({"cpu": 1}, {"cpu": 24}, {GPU: 1})
HABITS = ("steady", "unseen by dry runs", "added", "removed")


class SidecarWebhook:
    """`habit` is one of `HABITS`, or None for a cluster that has no such webhook."""

    def __init__(self, store, chance, habit, span):
        self._habit, self._requests = habit, chance.choice(_REQUESTS)
        self.changes_at = chance.uniform(0, span) if habit in ("added", "removed") else -math.inf
        if habit:
            store.mutators.append(self._mutate)

    def expected(self):
        """The sidecars that a waiting job may be thought to have, long after any change."""
        sidecar = [container(self._requests, SIDECAR)]
        if self._habit == "unseen by dry runs":
            return [], sidecar
        return ([] if self._habit in (None, "removed") else sidecar,)

    def _mutate(self, kind, new, *, dry_run):
        has_changed = asyncio.get_running_loop().time() >= self.changes_at
        is_on = {
            "unseen by dry runs": not dry_run,
            "added": has_changed,
            "removed": not has_changed,
        }
        if kind != "Pod" or not job_uid(new) or not is_on.get(self._habit, True):
            return new
        name = SIDECAR if self._habit in ("steady", "removed") else UNFORESEEN_SIDECAR
        containers = [*new["spec"]["containers"], container(self._requests, name)]
        return new | {"spec": new["spec"] | {"containers": containers}}
