"""What is sent with a job, and how long the cluster keeps it."""

import dataclasses
import json
import os
import re
import signal
from pathlib import Path

import pytest
import yaml

from muster.cli.options import Target
from muster.cli.submit import uploads
from muster.cli.submit.flags import Flags
from muster.cli.submit.request import Request
from muster.cli.submit.submit import submit
from muster.kube import kubeconfig
from muster.kube.client import Client
from tests.cli.shell import SMALL, job
from tests.support.kubectl import dig
from tests.support.process import MUSTER
from tests.support.waiting import until

PROGRAM = """
import json, os
open("written", "w").close()
open(f"/data/{os.environ['MUSTER_JOB']}-{os.environ['RANK']}", "w").close()
seen = [sorted(os.listdir()), os.popen("./link").read(), os.path.getsize("noise")]
print(json.dumps(seen + [os.environ[name] for name in ("LR", "NOTE", "HIDDEN")]))
"""


async def nothing_is_stored(kubectl):
    async def is_empty():
        return not (await kubectl.list("Secret") or await kubectl.list("Upload"))

    await until(is_empty)


async def test_a_job_gets_all_that_is_sent_and_so_does_its_rerun(muster, kubectl, cluster_env):
    (code := muster.folder / "code").mkdir()
    (code / "tool").write_text("#!/bin/sh\nprintf before")
    (code / "tool").chmod(0o755)
    (code / "link").symlink_to("tool")
    (code / "noise").write_bytes(os.urandom(1_100_000))  # more than one Secret holds
    (code / ".gitignore").write_text(".env\n")
    (code / ".env").write_text("export LR=0.1\nNOTE=overridden\n")
    muster.env = muster.env | {"HIDDEN": "hunter2"}
    sent = (
        "--workdir",
        code,
        "--env-file",
        code / ".env",
        "-e",
        "NOTE=$(LR)",
        "--secret",
        "HIDDEN",
    )
    options = ("--name", "7b-sft", "--nodes", 2, "--volume", "data:/data", *SMALL, *sent)
    files = [".gitignore", "link", "noise", "tool", "written"]
    line = json.dumps([files, "before", 1_100_000, "0.1", "$(LR)", "hunter2"])

    run = await muster.ok("run", *options, "python", "-", stdin=PROGRAM)
    assert sorted(run.out.splitlines()) == [f"[0] {line}", f"[1] {line}"]
    assert "is waiting" not in run.err
    assert not (code / "written").exists()
    (stored,), secrets = await kubectl.list("PyTorchJob"), await kubectl.list("Secret")
    assert "hunter2" not in json.dumps(stored)
    (values,) = (each["metadata"] for each in secrets if "HIDDEN" in each["data"])
    assert stored["metadata"]["uid"] in [owner["uid"] for owner in values["ownerReferences"]]

    (code / "tool").write_text("#!/bin/sh\nprintf after")
    again = await muster.ok("rerun", "7b-sft", "--name", "again")
    assert sorted(again.out.splitlines()) == sorted(run.out.splitlines())
    claim = Path(cluster_env["MUSTER_HOME"], "cluster/volumes", kubectl.namespace, "data")
    ranks = (f"{name}-{rank}" for name in ("again", "job-7b-sft") for rank in (0, 1))
    assert all((claim / rank).exists() for rank in ranks)

    await kubectl.delete_all("PyTorchJob")
    await nothing_is_stored(kubectl)
    (await muster("rerun", "again")).refused("its --workdir", "its secret values", "anew")


async def test_jobs_share_one_copy_until_the_last_is_gone(
    kubectl, admin_config, tmp_path, monkeypatch
):
    monkeypatch.setattr(uploads, "MOST_OWNERS", 2)
    (tmp_path / "train.py").touch()
    access = dataclasses.replace(kubeconfig.load([admin_config]), namespace=kubectl.namespace)
    flags = Flags(image="any", workdir=str(tmp_path), cpu="3")  # too large to start
    async with Client(access) as client:
        await submit(client, Target(), Request(["true"], flags._replace(name="one")))
        await submit(client, Target(), Request(["true"], flags._replace(name="a", array="0-3")))
    (secret,) = await kubectl.list("Secret")
    name = secret["metadata"]["ownerReferences"][0]["name"]

    for each in ("one", "a-0", "a-1", "a-2"):
        await kubectl.delete("PyTorchJob", each)

    async def has_one_owner():
        return len((await kubectl.get("Upload", name))["metadata"]["ownerReferences"]) == 1

    await until(has_one_owner)
    assert len(await kubectl.list("Secret")) == 1
    await kubectl.delete("PyTorchJob", "a-3")
    await nothing_is_stored(kubectl)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
async def test_a_submission_that_is_cut_short_starts_no_pod(remote, proxy, kubectl, ending):
    with proxy.hold_replies("POST", "/secrets") as creation:
        run = await remote.start("run", "--name", "x", "--image", "i", "--secret", "A=b", "true")
        await creation.struck()

        async def says_why():
            return "send its files and secrets" in json.dumps(await kubectl.list("Workload"))

        await until(says_why)
        run.process.send_signal(ending)
        await run.ended()
    assert await kubectl.list("Pod") == []
    if ending == signal.SIGKILL:
        await kubectl.delete("PyTorchJob", "x")
    assert await kubectl.list("PyTorchJob") == []
    await nothing_is_stored(kubectl)


async def test_a_dry_run_creates_nothing_and_can_be_applied(muster, kubectl):
    (code := muster.folder / "code").mkdir()
    (code / "text").write_text("sent ")
    sent = ("--workdir", code, "-e", "LR=1e-3", "--secret", "HIDDEN=hunter2", "--array", "1-2")
    dry = await muster.ok(
        "run", "--dry-run", *sent, *SMALL, "sh", "-c", "cat text; echo $LR$HIDDEN"
    )
    assert [await kubectl.list(kind) for kind in ("PyTorchJob", "Secret")] == [[], []]
    assert not {"hunter2", "aHVudGVyMg"} & set(re.findall(r"\w+", dry.out + dry.err))
    kinds = [each["kind"] for each in yaml.safe_load_all(dry.out)]
    assert kinds == ["Secret", "PyTorchJob", "PyTorchJob"]
    (await muster("run", "--dry-run", "--priority=nope", "true")).refused(
        "no priority class 'nope'"
    )

    name = re.search(r"create secret generic (\S+)", dry.err)[1]
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
    await kubectl.create(secret | {"stringData": {"HIDDEN": "!"}})
    assert (await muster.ok("run", "-f", "-", stdin=dry.out)).out.count("sent 1e-3!\n") == 2


async def test_a_job_runs_within_a_rack_of_the_local_cluster(muster, kubectl):
    await muster.ok("run", "-d", "--name=near", "--nodes=2", "--within=Rack", "sleep", "600")
    await kubectl.workload("near", lambda w: dig(w, "status.admission"), "PyTorchJob")

    for command in ("why", "show"):
        assert re.search(r"Domains: +rack rack-1\n", (await muster.ok(command, "near")).out)

    (await muster("run", "--dry-run", "--prefer-within=row", "true")).refused(
        "no level 'row'; write one of muster/rack, kubernetes.io/hostname"
    )


async def test_a_deleted_job_of_another_kind_runs_again(muster, kubectl):
    manifest = job("first", "echo ran")
    manifest["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {
        "memory": "512m"
    }
    assert (
        "you probably want 512Mi" in (await muster.ok("run", "-f", muster.manifest(manifest))).err
    )
    await muster.ok("cancel", "first")
    again = await muster.ok("rerun", "first")
    assert again.out == "ran\n"

    words = f"muster -n {kubectl.namespace} logs fi"
    muster.options, muster.program = (), MUSTER
    muster.env = muster.env | {
        "_MUSTER_COMPLETE": "complete_bash",
        "COMP_WORDS": words,
        "COMP_CWORD": "4",
    }
    assert re.fullmatch(r"first-\w{5}\n", (await muster.ok()).out)


async def test_an_sbatch_script_runs_once_and_its_steps_on_every_node(muster):
    (muster.folder / "job.sbatch").write_text(
        "#!/bin/bash\n#SBATCH -J Big_Run -N 2 --ntasks-per-node=2\n#SBATCH --mail-type=END\n"
        'echo "once $1 $LR $(hostname -i)"\n'
        'scontrol show hostnames "$SLURM_JOB_NODELIST" | cut -d- -f4-\n'
        "srun sh -c 'echo $SLURM_PROCID $SLURM_LOCALID ${HOSTNAME#*-*-*-}' | sort\n"
    )
    muster.env = muster.env | {"LR": "0.1"}
    run = await muster.ok("run", *SMALL, "job.sbatch", "--fast")
    tasks = ["0 0 worker-0", "1 1 worker-0", "2 0 worker-1", "3 1 worker-1"]
    lines = ["once --fast 0.1 127.0.0.1", "worker-0", "worker-1", *tasks]
    assert run.out.splitlines() == [f"[0] {line}" for line in lines]
    assert "job.sbatch, line 3: --mail-type=END is not acted on" in run.err
    assert "submitted pytorchjob/big-run-" in run.err
