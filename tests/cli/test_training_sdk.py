"""Kubeflow's own SDK, as it comes from PyPI, on the local cluster."""

import asyncio

import pytest
from kubeflow.training import TrainingClient

PATIENCE = {"wait_timeout": 120, "polling_interval": 1}


def add_up_ranks():
    import os

    import torch
    from torch import distributed

    distributed.init_process_group("gloo")
    total = torch.tensor(distributed.get_rank() + 1)
    distributed.all_reduce(total)
    print(f"rank {os.environ['RANK']} has {total.item()}")
    distributed.destroy_process_group()


def give_up():
    raise SystemExit(3)


@pytest.fixture
def sdk(admin_config, kubectl):
    return TrainingClient(config_file=str(admin_config), namespace=kubectl.namespace)


async def test_it_creates_a_job_waits_for_it_reads_its_logs_and_deletes_it(sdk, kubectl):
    """It starts a bare `torchrun`, which has only the `PET_` variables to go by."""
    sdk.create_job(name="sum", train_func=add_up_ranks, num_workers=2, num_procs_per_worker=1)

    done = await asyncio.to_thread(sdk.wait_for_job_conditions, "sum", **PATIENCE)

    assert sdk.is_job_succeeded(job=done)
    assert done.status.replica_statuses["Master"].succeeded == 1
    assert [job.metadata.name for job in sdk.list_jobs()] == ["sum"]
    assert sdk.get_job_pod_names("sum") == ["sum-master-0", "sum-worker-0"]
    for which, pod, rank in (("master", "sum-master-0", 0), ("worker", "sum-worker-0", 1)):
        logs, _ = sdk.get_job_logs("sum", is_master=False, replica_type=which)
        assert f"rank {rank} has 3" in logs[pod]
    logs, events = sdk.get_job_logs("sum", verbose=True)
    assert (list(logs), "pytorchjob/sum" in events) == (["sum-master-0"], True)

    sdk.delete_job("sum")

    for kind in ("PyTorchJob", "Pod", "Service", "Workload"):
        await kubectl.until_none(kind)


async def test_it_raises_when_a_job_fails(sdk):
    sdk.create_job(name="bad", job_kind="TFJob", train_func=give_up)

    with pytest.raises(RuntimeError, match="bad-worker-0: it exited with code 3"):
        await asyncio.to_thread(sdk.wait_for_job_conditions, "bad", job_kind="TFJob", **PATIENCE)
