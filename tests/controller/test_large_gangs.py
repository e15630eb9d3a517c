"""Changes to a large gang's pods share one reconcile, unless waiting could lose a change."""

import itertools
import json

import pytest

from muster.controller.config import Settings
from muster.controller.state.informers import Informers
from muster.controller.state.nodes import LARGE_GANG, NodeSync
from muster.core.scheduler.scheduler import Scheduler
from tests.support.waiting import until

OWNER = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job", "controller": True}
CRASHED = [{"name": "main", "state": {"terminated": {"exitCode": 1}}}]


class Gang:
    def __init__(self, size):
        self.informers, self.reconciles, self._versions = (
            Informers(Settings()),
            [],
            itertools.count(1),
        )
        self._tell(self.informers.workloads, "ADDED", "workload")
        for rank in range(size):
            self.change(rank, "ADDED")
        NodeSync(self.informers, Scheduler().cache.cluster).on_job = self.reconciles.append

    def change(self, rank, event="MODIFIED", **parts):
        self._tell(self.informers.pods, event, f"pod-{rank}", **parts)

    def _tell(self, informer, event, name, metadata=(), **parts):
        meta = {"name": name, "uid": name, "resourceVersion": str(next(self._versions))}
        meta |= {"ownerReferences": [OWNER], **dict(metadata)}
        informer.observe(event, json.dumps({"metadata": meta, **parts}).encode())


async def test_pods_that_come_up_together_cost_one_reconcile():
    gang = Gang(LARGE_GANG)
    for change in ({"spec": {"nodeName": "node"}}, {"status": {"phase": "Running"}}):
        for rank in range(LARGE_GANG):
            gang.change(rank, **change)
        assert not gang.reconciles
        await until(lambda: gang.reconciles, "a reconcile")
        assert gang.reconciles == ["job"]
        gang.reconciles.clear()


@pytest.mark.parametrize(
    ("size", "change"),
    [
        (LARGE_GANG - 1, {"status": {"phase": "Running"}}),
        (LARGE_GANG + 1, {"event": "DELETED"}),
        (LARGE_GANG, {"status": {"phase": "Succeeded"}}),
        (LARGE_GANG, {"status": {"phase": "Running", "containerStatuses": CRASHED}}),
        (LARGE_GANG, {"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}}),
        (LARGE_GANG, {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}),
    ],
)
async def test_other_changes_are_reconciled_at_once(size, change):
    gang = Gang(size)
    gang.change(0, **change)
    assert "job" in gang.reconciles
