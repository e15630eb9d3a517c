"""`muster run -- COMMAND`."""

import json
import re
import sys

import pytest

from muster.cli.submit import compose
from muster.cli.submit.flags import Flags
from tests.cli.shell import ROOT, SMALL, gate, pipe
from tests.support.training import costs, variables
from tests.support.waiting import until


async def test_the_example_reaches_its_result_twice_at_once(muster):
    command = ("run", "--nodes", 2, *SMALL, "--", "python", ROOT / "examples" / "fit_line.py")
    for run in [await muster.start(*command), await muster.start(*command)]:
        assert (await run.ended()).code == 0, run
        assert {f"[{rank}] result: y = 3.0x + 2.0" for rank in (0, 1)} <= set(run.out.split("\n"))
        assert re.search(r"fit-line-\w{5} succeeded\n$", run.err)


async def test_words_output_and_exit_code_pass_unchanged(muster):
    words = ["$(RANK)", "$$", "a$$$(HOME)", "", "two words", "--nodes", "[red]é", "'\"\\\n"]
    script = (
        "import json, os, sys; print(json.dumps([os.getcwd(), *sys.argv[1:]]), end=''); exit(42)"
    )
    run = await muster("run", *SMALL, "python", "-c", script, *words)
    assert (run.code, run.out) == (42, json.dumps([str(muster.folder), *words]))
    assert "exited with code 42" in run.err


async def test_each_rank_is_told_where_it_stands(muster):
    run = await muster.ok("run", "--name", "gang", "--nodes", 2, *SMALL, "--", "env")
    zero, one = (dict(re.findall(rf"(?m)^\[{rank}\] (\w+)=(.*)", run.out)) for rank in (0, 1))
    for rank, env in (("0", zero), ("1", one)):
        assert env["RANK"] == env["NODE_RANK"] == env["PET_NODE_RANK"] == rank
        assert (env["WORLD_SIZE"], env["PET_NNODES"]) == ("2", "2")
        assert env["MASTER_ADDR"] == env["PET_MASTER_ADDR"] == zero["MASTER_ADDR"]
        assert env["MASTER_PORT"] == env["PET_MASTER_PORT"] == zero["MASTER_PORT"]
        assert env["PATH"] == muster.env["PATH"]


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize(
    ("gpus", "local"), [(0, {}), (1, {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}), (2, {})]
)
def test_a_program_that_may_start_a_process_for_each_device_has_no_local_rank(nodes, gpus, local):
    plan = compose.plan(["python"], Flags(nodes=nodes, gpus=str(gpus), image="any"), "x")
    told = variables(compose.job(plan, None)["spec"]["pytorchReplicaSpecs"]["Worker"]["template"])
    assert {name: value for name, value in told.items() if name.startswith("LOCAL_")} == local


async def test_the_code_is_that_of_the_rank_that_failed_first(muster):
    script = f"""
        if [ $RANK = 1 ]; then {gate("armed")}; exit 7; fi
        trap "echo bye; exit 9" TERM; touch armed; {gate("never")}
    """
    run = await muster("run", "--name", "bad", "--nodes", 2, *SMALL, "--", "sh", "-c", script)
    assert (run.code, run.out) == (7, "[0] bye\n")
    assert "bad failed: bad-worker-1: it exited with code 7\n" in run.err
    assert (await muster("wait", "pytorchjob/bad")).code == 7
    assert (await muster.listed())["bad"]["exitCode"] == 7


@pytest.mark.parametrize("nodes", [1, 2])
async def test_a_drain_restarts_every_rank_though_the_drained_one_exits_0(muster, kubectl, nodes):
    script = f"""
        trap "exit 0" TERM; echo "attempt $MUSTER_ATTEMPT"
        [ $MUSTER_ATTEMPT = 2 ] || {gate("never")}
    """
    run = await muster.start("run", "--name", "x", "--nodes", nodes, *SMALL, "sh", "-c", script)
    await until(lambda: run.out.count("attempt 1") == nodes, lambda: f"every rank: {run}")

    await kubectl.evict(f"x-worker-{nodes - 1}")

    assert ((await run.ended()).code, run.out.count("attempt 2")) == (0, nodes), run
    status = (await kubectl.get("PyTorchJob", "x"))["status"]
    assert costs(status) == (0, 1)
    assert "as by a drain" in status["muster"]["history"][0]["cause"]


async def test_it_says_what_it_waits_for_and_then_runs(muster):
    await muster.ok("run", "-d", "--name", "first", "--gpus", 1, *SMALL, "sleep", 600)
    second = await muster.start(
        "run", "--gpus", 1, *SMALL, "sh", "-c", "echo $CUDA_VISIBLE_DEVICES"
    )
    await second.shows("is waiting for quota")
    assert (second.out, "nvidia.com/gpu" in second.err) == ("", True)
    await muster.ok("cancel", "first")
    assert (await second.ended()).code == 0
    assert re.fullmatch(r"\d\n", second.out)


async def test_a_job_too_large_for_its_queue_is_refused_and_removed(muster, kubectl):
    for run in [await muster.start("run", *more, "--cpu", 3, "true") for more in ([], ["-d"])]:
        (await run.ended()).refused("too large", "3 cpu", "Ask for less", "was removed")
    assert await kubectl.list("PyTorchJob") == []


async def test_a_missing_queue_or_namespace_is_refused_before_anything_is_made(muster, kubectl):
    (await muster("run", "--queue", "defualt", "true")).refused("did you mean 'default'?")
    (await muster("run", "-n", "nowhere", "true")).refused("namespace 'nowhere' does not exist")
    assert await kubectl.list("PyTorchJob") == []


async def test_a_time_limit_ends_it(muster):
    (await muster("run", "--time", "1s", *SMALL, "sleep", 600)).refused("ran past its time limit")


async def test_ctrl_c_leaves_the_job_running_and_says_how_to_get_back(muster, kubectl, tmp_path):
    script = f"printf 'half a line'; {gate(tmp_path / 'go')}; echo ', and the rest'"
    run = await muster.start("run", "--name", "long", *SMALL, "sh", "-c", script)
    await run.shows("half a line")
    assert (await run.interrupted()).code == 130
    assert "long goes on" in run.err
    assert f"muster cancel pytorchjob/long --namespace {kubectl.namespace}" in run.err

    again = await muster.start(*re.search("follow it: muster (.*)", run.err)[1].split())
    await again.shows("half a line")
    (tmp_path / "go").touch()
    assert ((await again.ended()).code, again.out) == (0, "half a line, and the rest\n")


async def test_a_closed_pipe_is_quiet(muster):
    reader, writer = pipe()
    reader.close()
    with writer:
        run = await muster("run", *SMALL, "echo", "unheard", stdout=writer)
        listing = await muster("jobs", stdout=writer)
    assert (run.code, listing.code, listing.err) == (141, 141, "")
    assert all(line.startswith("muster: ") for line in run.err.splitlines())


async def test_musters_python_stands_in_for_one_that_is_not_on_the_path(muster):
    muster.env = muster.env | {"PATH": str(muster.folder)}
    run = await muster.ok("run", *SMALL, "python", "-c", "import sys; print(sys.prefix)")
    assert run.out == f"{sys.prefix}\n"


async def test_any_other_cluster_needs_an_image(remote, kubectl):
    (await remote("run", "true")).refused("--image", "--local")
    await remote.ok("run", "-d", "--name", "far", "--image", "python:3.12", *SMALL, "true")
    (container,) = (await kubectl.until("Pod", "far-worker-0"))["spec"]["containers"]
    assert (container["image"], container.get("workingDir")) == ("python:3.12", None)
    assert "PATH" not in [variable["name"] for variable in container["env"]]


async def test_ctrl_c_in_the_middle_of_submitting_tells_the_truth(remote, proxy, kubectl):
    with proxy.hold_replies("DRY_RUN", "/pytorchjobs") as dry_run:
        run = await remote.start("run", "--name", "x", "--nodes", 2, "--image", "any", "true")
        await dry_run.struck()
        creation = proxy.hold_requests("POST", "/pytorchjobs")
    with creation:
        await creation.struck()
        run.process.send_signal(2)
    assert (await run.ended()).code == 130
    assert "x goes on" in run.err
    assert await until(lambda: kubectl.list("PyTorchJob"))
