"""TorchX's `kubernetes` scheduler, which submits Volcano Jobs, through its own command line."""

import asyncio
import os
import re
import sys

import pytest

from tests.real.image import IMAGE
from tests.support import pypi
from tests.support.volcano import reaches

TORCHX = (
    *("torchx==0.7.0", "docker==7.2.0", "docstring-parser==0.18.0", "tabulate==0.10.0"),
    *("importlib-metadata==10.2.0", "lazy-importer==0.1.0", "zipp==4.1.2"),
    *("pyre-extensions==0.0.32", "typing-inspect==0.9.0"),
)
SCRIPT = """
import torch
from torch import distributed

distributed.init_process_group("gloo")
total = torch.tensor(distributed.get_rank() + 1)
distributed.all_reduce(total)
print(f"rank {distributed.get_rank()} has {total.item()}")
distributed.destroy_process_group()
"""


@pytest.fixture(scope="module")
def torchx():
    return pypi.installed("torchx", TORCHX)


async def test_dist_ddp_runs_on_two_nodes(torchx, muster, cluster, kubectl, shared, tmp_path):
    env = os.environ | {
        "HOME": str(tmp_path),
        "KUBECONFIG": str(cluster.plane.kubeconfig),
        "PYTHONPATH": str(torchx),
    }

    async def run(*words):
        command = (sys.executable, torchx / "bin/torchx", *words)
        user = await asyncio.create_subprocess_exec(
            *command, env=env, cwd=tmp_path, stdout=asyncio.subprocess.PIPE
        )
        said = (await user.communicate())[0].decode()
        assert user.returncode == 0, said
        return said

    for node in cluster.nodes.values():
        await node.set_gpus(1)  # they keep the pods apart
    (shared / "train.py").write_text(SCRIPT)
    where = ("-s", "kubernetes", "-cfg", f"queue=default,namespace={kubectl.namespace}")
    size = ("-j", "2x1", "--cpu", "1", "--gpu", "1", "--image", IMAGE)
    ddp = ("dist.ddp", *size, "--script", shared / "train.py")

    handle = (await run("run", *where, "--workspace", "", *ddp)).strip()

    await reaches(kubectl, handle.rpartition(":")[2], "Completed", succeeded=2)
    assert len({pod["spec"]["nodeName"] for pod in await kubectl.list("Pod")}) == 2
    status, logs = await asyncio.gather(run("status", handle), run("log", handle))
    assert re.findall(r"train\[(\d)\]:(\w+)", status) == [("0", "SUCCEEDED"), ("1", "SUCCEEDED")]
    assert "State: SUCCEEDED" in status
    assert sorted(re.findall(r"rank \d has \d+", logs)) == ["rank 0 has 3", "rank 1 has 3"]
