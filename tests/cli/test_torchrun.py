"""Real `torchrun`, on the local cluster. tests/cli/test_training_sdk.py runs it with no options."""

import re
import sys

import yaml

from tests.cli.shell import ROOT, gate
from tests.support.training import costs, pytorch_job, reaches
from tests.support.volcano import uids
from tests.support.waiting import until

# It notes each group that it joins, and reduces until the file `stop` exists.
REDUCE = """
import os, pathlib, time, torch
from torch import distributed

distributed.init_process_group("gloo")
with open("joined", "a") as notes:
    print(os.environ["HOSTNAME"], distributed.get_world_size(), file=notes)
stop = torch.tensor(0)
while not stop:
    time.sleep(0.1)
    distributed.all_reduce(stop := torch.tensor(int(os.path.exists("stop"))))
"""
# torchrun's own patience, with a late node and with a silent one, would make the test slow.
HASTE = [{"key": "last_call_timeout", "value": "1"}, {"key": "keep_alive_interval", "value": "1"}]


async def test_an_elastic_job_grows_and_loses_workers_at_no_cost(muster, kubectl, tmp_path):
    (joined := tmp_path / "joined").touch()
    command = ["torchrun", "--no-python", sys.executable, "-c", REDUCE]
    main = {"image": "any", "command": command, "workingDir": str(tmp_path)}
    job = pytorch_job(
        roles={"Worker": 1},
        policy="Never",
        template={"spec": {"containers": [main]}},
        run={"backoffLimit": 0},
        nprocPerNode="1",
        elasticPolicy={"minReplicas": 1, "maxReplicas": 2, "rdzvConf": HASTE},
    )

    async def regrouped(size):
        """Worker 0, once every worker has joined a new group of this size."""
        everyone = {f"train-worker-{rank} {size}" for rank in range(size)}
        await until(lambda: everyone <= set(joined.read_text().splitlines()), joined.read_text)
        joined.write_text("")
        return uids([await kubectl.get("Pod", "train-worker-0")])

    await muster.ok("run", "-d", "-f", muster.manifest(job))
    first = await regrouped(1)
    roles = {"Worker": {"replicas": 2}}
    await kubectl.patch("PyTorchJob", "train", spec={"pytorchReplicaSpecs": roles})
    assert await regrouped(2) == first

    await kubectl.evict("train-worker-1")
    assert await regrouped(2) == first

    await kubectl.evict("train-worker-0")
    assert await regrouped(2) != first

    (tmp_path / "stop").touch()
    assert costs(await reaches(kubectl, "Succeeded")) == (0, 2)


async def test_the_example_is_retried_for_a_killed_worker_and_not_for_an_error(muster, kubectl):
    script = f"""
        [ $RANK = 0 ] && {{ {gate("never")}; }}
        [ $MUSTER_ATTEMPT = 1 ] && exec python -c 'import signal; signal.raise_signal(9)'
        exit 3
    """
    job = yaml.safe_load((ROOT / "examples" / "pytorch-job.yaml").read_text())
    roles = job["spec"]["pytorchReplicaSpecs"]
    roles["Worker"]["replicas"], job["spec"]["nprocPerNode"] = 1, "1"
    (main,) = roles["Master"]["template"]["spec"]["containers"]  # the Workers' is the same object
    main |= {"command": ["torchrun", "--no-python", "sh", "-c"], "args": [script]}

    run = await muster("run", "-f", muster.manifest(job))

    assert run.code == 1, run
    (stored,) = await kubectl.list("PyTorchJob")
    assert costs(stored["status"]) == (1, 0)
    history = stored["status"]["muster"]["history"]
    assert [(each["cause"].partition(":")[0], each["action"]) for each in history] == [
        ("it lost a worker of its torchrun to signal 9 (SIGKILL)", "restarted the job"),
        ("it exited with code 1", "ended the job: Failed"),
    ]


async def test_two_nodes_of_a_command_meet_by_c10d(muster):
    worker = "--no-python sh -c 'echo $RANK of $WORLD_SIZE'"
    script = f"torchrun --rdzv-backend c10d --rdzv-endpoint $MASTER_ADDR:$MASTER_PORT {worker}"
    run = await muster.ok("run", "--nodes", 2, "--cpu", "10m", "--", "sh", "-c", script)
    assert sorted(re.findall(r"(?m)^\[\d\] (\d of \d)$", run.out)) == ["0 of 2", "1 of 2"]
