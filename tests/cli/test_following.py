"""Logs come whole and once, whatever happens to the job or to the connection."""

import math
from pathlib import Path

import psutil

from muster.local.layout import Layout
from tests.cli.conftest import KUEUE
from tests.cli.shell import SMALL, gate, job
from tests.support.waiting import until


def numbers(first, last):
    return "".join(f"{number}\n" for number in range(first, last + 1))


def api_server(home):
    """That of the tests' own cluster, whose supervisor will start it again."""
    supervisor = psutil.Process(int(Layout(home).lock.read_text()))
    return next(child for child in supervisor.children() if child.name() == "kube-apiserver")


async def test_across_a_restart_of_the_container(muster, tmp_path):
    once = tmp_path / "once"
    script = f"[ -e {once} ] && exec seq 501 1000; touch {once}; seq 500; exit 1"
    init = {"name": "init", "image": "unused", "command": ["echo", "ready"]}
    pod = {"restartPolicy": "OnFailure", "initContainers": [init]}
    manifest = muster.manifest(job("again", script, spec={"backoffLimit": 3}, pod=pod))
    expected = "[init] ready\n" + numbers(1, 1000)
    assert (await muster.ok("run", "-f", manifest)).out == expected
    assert (await muster.ok("logs", "again")).out == expected
    last = await muster.ok("logs", "again", "--tail", 502)
    assert last.out == "[init] ready\n" + numbers(499, 1000)


async def test_across_a_preemption(muster, remote, kubectl, tmp_path):
    script = f'trap "echo saved; exit 3" TERM; echo begun; {gate(tmp_path / "go")}; echo done'
    run = await muster.start("run", "--name", "victim", "--gpus", 1, *SMALL, "sh", "-c", script)
    await run.shows("begun")

    name = kubectl.namespace
    high = {"apiVersion": KUEUE, "kind": "WorkloadPriorityClass", "metadata": {"name": name}}
    urgent = job(
        "urgent", f"touch {tmp_path / 'go'}", labels={"kueue.x-k8s.io/priority-class": name}
    )
    urgent["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {
        "nvidia.com/gpu": 1
    }
    await muster.ok("run", "-f", muster.manifest(high | {"value": 10}, urgent))
    assert ((await run.ended()).code, run.out) == (0, "begun\nsaved\nbegun\ndone\n")
    assert "Preempted" in run.err

    # The first attempt's pod is gone. Through the proxy, the node's files are not at hand either.
    for shell in (muster, remote):
        latest = await shell.ok("logs", "victim")
        assert (latest.out, "attempt 2 of" in latest.err) == ("begun\ndone\n", True)
        assert (await shell.ok("logs", "victim", "--attempt", 1)).out == "begun\nsaved\n"


async def test_across_a_restart_of_the_api_server(muster, cluster_env, tmp_path):
    script = f"seq 3000; printf 30; {gate(tmp_path / 'go')}; echo 01; seq 3002 6000; exit 4"
    run = await muster.start("run", "--name", "steady", *SMALL, "sh", "-c", script)
    await run.shows("3000\n30")
    waiting = await muster.start("wait", "steady")
    await waiting.shows("is running")

    api_server(Path(cluster_env["MUSTER_HOME"])).kill()
    (tmp_path / "go").touch()
    assert ((await run.ended()).code, run.out) == (4, numbers(1, 6000))
    assert (await waiting.ended()).code == 4


async def test_a_successor_under_the_same_name_is_not_followed(remote, proxy, muster, kubectl):
    await muster.ok("run", "-d", "--name", "twin", *SMALL, "sleep", 600)
    waiting = await remote.start("wait", "twin")
    await waiting.shows("is running")
    with proxy.hold_watches():
        await muster.ok("cancel", "twin")
        await muster.ok("run", "--name", "twin", *SMALL, "true")
    (await waiting.ended()).refused("twin was deleted before it ended")


async def test_the_code_is_right_though_the_pods_watch_lags(remote, proxy):
    proxy.hold_watches("/pods")
    run = await remote("run", "--image", "any", *SMALL, "sh", "-c", "echo last words; exit 6")
    assert (run.code, run.out) == (6, "last words\n")


async def test_logs_that_are_forbidden_do_not_hide_the_code(remote, proxy):
    proxy.refuse(403, "GET", "/log$", times=math.inf)
    run = await remote("run", "--name", "shy", "--image", "any", *SMALL, "sh", "-c", "exit 3")
    assert (run.code, run.err.count("warning: cannot read the log")) == (3, 1)
    (await remote("logs", "shy")).refused("administrator")


async def test_credentials_that_expire_end_the_wait(remote, proxy):
    run = await remote.start("run", "--image", "any", *SMALL, "sleep", 600)
    await until(lambda: proxy.seen("GET", "/log$"))
    proxy.refuse(401, times=math.inf)
    (await run.ended()).refused("have expired", "Log in")


async def test_a_crash_leaves_every_log_even_after_the_job_is_deleted(
    muster, remote, proxy, tmp_path
):
    up = tmp_path / "up"
    script = (
        f'trap "echo stopped; exit" TERM; seq 40000; [ $RANK = 0 ] && touch {up}; {gate(up)};'
        f' [ $RANK = 1 ] && echo "the cause" && exit 7; {gate(tmp_path / "never")}'
    )
    await muster.ok("run", "-d", "--name", "gang", "--nodes", 2, *SMALL, "sh", "-c", script)
    waited = await muster("wait", "gang")
    assert (waited.code, "last lines of rank 1" in waited.err) == (7, True), waited
    assert "| the cause\n" in waited.err

    async def says(shell, expected, *options):
        return (await shell.ok("logs", "gang", *options)).out == expected

    await until(lambda: says(muster, "[0] stopped\n[1] the cause\n", "--tail", 1))
    assert "| the cause\n" in (await muster.ok("why", "gang")).out
    absent = await muster("logs", "gang", "--rank", 5)
    assert (absent.code, "only of 0 and 1" in absent.err) == (1, True)

    proxy.refuse(404, "GET", "history", times=math.inf)  # as on a cluster with nothing configured
    await until(lambda: says(remote, "stopped\n", "--rank", 0, "--tail", 1))
    end = await remote.ok("logs", "gang", "--rank", 0)
    whole = numbers(1, 40000) + "stopped\n"
    assert (whole.endswith(end.out), "only the end was kept" in end.err) == (True, True)

    await muster.ok("cancel", "gang")
    assert await says(muster, whole, "--rank", 0)
