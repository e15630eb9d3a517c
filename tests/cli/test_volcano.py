"""The commands, on Volcano's Jobs and Queues."""

import math

from tests.cli import shell
from tests.cli.shell import ROOT, SMALL
from tests.support.kubectl import dig
from tests.support.manifests import container, granted, volcano_queue
from tests.support.volcano import on, reaches, task, vcjob


def script_job(name, script, **spec):
    main = container({"cpu": "10m"}, command=["sh", "-c", script])
    return vcjob(name, task(pod={"containers": [main]}), local_queue=None, **spec)


async def test_the_example_runs(muster):
    ran = await muster.ok("run", "-f", ROOT / "examples" / "volcano-job.yaml")
    assert "[leader-0] the numbers below a million add up to 499999500000\n" in ran.out
    (listed,) = (await muster.listed()).values()
    assert (listed["queue"], listed["state"]) == ("default", "Succeeded")


async def test_a_job_in_a_queue_of_its_own_is_held_resumed_and_cancelled(muster, kubectl):
    team = kubectl.namespace
    job = script_job("a", "echo up; sleep 600", queue=team)
    (await muster("run", "-f", muster.manifest(job))).refused(f"Queue '{team}' does not exist")
    both = muster.manifest(granted(volcano_queue(team, capability={"cpu": 1}), team), job)
    assert (await muster.ok("run", "-d", "-f", both)).out == "vcjob/a\n"
    await kubectl.until("Queue", team, lambda q: dig(q, "status.running"))
    assert "cpu=10m (at most 1)" in (await muster.ok("queues")).out

    await muster.ok("run", "-f", muster.manifest(shell.job("a", "true")))
    (await muster("hold", "a")).refused("write job/a or vcjob/a")
    await muster.ok("hold", "vj/a")
    await kubectl.waits("a", "Held", "vcjob")
    rows = [row.split()[:3] for row in (await muster.ok("jobs")).out.splitlines()]
    assert ["vcjob/a", f"volcano:{team}", "Held"] in rows
    await muster.ok("resume", "jobs.batch.volcano.sh/a")
    following = await muster.start("logs", "-f", "vcjob/a")
    await following.shows("up\n")
    await muster.ok("cancel", "job/a")
    await muster.ok("cancel", "a")
    assert "vcjob/a was deleted" in (await following.ended()).err


async def test_an_aborted_job_has_its_pods_code_and_can_be_resumed(muster, kubectl, tmp_path):
    script = f"test -e {tmp_path}/fixed || exit 7"
    job = script_job("a", script, policies=[on("PodFailed", "AbortJob")])
    ran = await muster("run", "-f", muster.manifest(job))
    assert (ran.code, "it was aborted: a-worker-0: it exited" in ran.err) == (7, True)
    (tmp_path / "fixed").touch()
    await muster.ok("resume", "a")
    await muster.ok("wait", "a")
    await reaches(kubectl, "a", "Completed")


async def test_a_cluster_without_volcanos_crds_still_serves_the_rest(remote, proxy):
    proxy.refuse(404, "GET", "volcano.sh", times=math.inf)
    await remote.ok("run", "--name", "a", "--image", "unused", *SMALL, "true")
    assert list(await remote.listed()) == ["a"]
    assert "volcano" not in (await remote.ok("queues")).out
    await remote.ok("wait", "a")
    (await remote("wait", "vcjob/a")).refused("jobs.batch.volcano.sh", "muster install")
