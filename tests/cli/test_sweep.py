"""The tutorial's sweep on the local cluster, with real PyTorch."""

import pytest

from tests.support import manifests, sweep


@pytest.mark.timeout(2 * sweep.PATIENCE)
async def test_every_log_and_cause_outlives_the_jobs(muster, kubectl, tmp_path):
    quota = manifests.group(default={"cpu": 2, manifests.GPU: sweep.GPUS})
    await kubectl.patch("ClusterQueue", kubectl.namespace, spec={"resourceGroups": [quota]})
    await kubectl.create(manifests.priority_class("urgent", 100))
    try:
        await sweep.run_and_read_afterwards(muster, tmp_path / "checkpoints", "admin")
    finally:
        await kubectl.delete("WorkloadPriorityClass", "urgent")
