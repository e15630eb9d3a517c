"""Arrays, chains and time limits, with real processes."""

import json

import pytest

from muster.api.errors import BadField
from muster.api.k8s.meta import reader
from muster.api.kueue import constants as kueue
from muster.cli import lookup
from muster.cli.errors import CommandError
from muster.cli.submit.flags import Flags
from muster.cli.submit.sweeps import read_sweep
from muster.integrations.batch.job import Job
from tests.cli.shell import SMALL, gate, job
from tests.support.kubectl import dig
from tests.support.training import variables


async def test_an_array_and_what_follows_it(muster, kubectl, tmp_path):
    script = f"{gate(tmp_path / 'go')}; echo $MUSTER_JOB; exit $((MUSTER_ARRAY_INDEX / 4 * 3))"
    run = await muster.start("run", "--name", "s", "--array", "0-4:2%2", *SMALL, "sh", "-c", script)
    await run.shows("waiting for its turn in the array s")
    await muster.ok("run", "-d", "--name", "2nd", "--after-ok", "s", *SMALL, "true")
    later = await muster.ok(
        "run", "-d", "--name", "t", "--array", "1-2", "--after-any", "s", *SMALL, "sleep", 600
    )
    assert later.out == "array/t\n"
    assert "array/t[1-2] is on hold" in (await muster.ok("hold", "t-*")).err

    (tmp_path / "go").touch()
    await run.ended()
    assert (run.code, sorted(run.out.splitlines())) == (3, [f"[s-{n}] s-{n}" for n in (0, 2, 4)])
    assert "array/s[0,2,4]: 2 succeeded, 1 failed" in run.err
    assert "its dependency array/s did not succeed: s-4 failed" in (await muster("wait", "2nd")).err
    jobs = await muster.listed()
    assert (jobs["s-4"]["array"], jobs["s-4"]["arrayIndex"]) == ("s", 4)
    why = json.loads((await muster.ok("why", "2nd", "-o", "json")).out)
    assert why["job"]["cause"] == jobs["job-2nd"]["cause"] == "DependencyFailed"
    assert "array/s[0,2] succeeded" in (await muster.ok("why", "s")).out

    cancelled = await muster.ok("cancel", "array/t", "s-4")
    assert "array/t[1-2] is cancelled" in cancelled.err
    (await muster("run", "--after-ok", "s-4", "true")).refused("can never be met", "s-4 failed")

    for _ in ("with one of its jobs deleted", "with all of them deleted"):
        assert (await muster("wait", "s")).code == 3
        assert (await muster.ok("logs", "s")).out.count("] s-") == 3
        assert len(json.loads((await muster.ok("why", "s", "-o", "json")).out)["items"]) == 3
        await muster("cancel", "s")


def test_a_glob_spares_a_job_that_is_in_no_queue():
    both = job("backup", "true"), job("train", "true", labels={kueue.QUEUE: "default"})
    jobs = [reader(Job)(json.dumps(each).encode()) for each in both]
    assert lookup._match("*", jobs, "lab").jobs == jobs[1:]
    assert lookup._match("backup", jobs, "lab").jobs == jobs[:1]


async def test_a_job_saves_at_the_signal_and_goes_on_after_a_requeue(muster, kubectl):
    script = """
        [ -e saved ] && exec cat saved
        trap 'echo at-signal > saved; exit 1' USR1
        while sleep 0.05; do :; done
    """
    flags = ("--time", "1h", "--signal", "USR1@3597", "--requeue-on-timeout", "--grace", "5m")
    done = await muster.ok("run", "--name", "a", *flags, *SMALL, "sh", "-c", script)
    assert done.out == "at-signal\n"
    attempts = dig(await kubectl.workload("a", kind="PyTorchJob"), "status.muster.attempts")
    assert attempts[0]["cause"] == "TimedOut"
    (pod,) = await kubectl.list("Pod")
    assert pod["spec"]["terminationGracePeriodSeconds"] == 300
    assert variables(pod)["TORCH_ELASTIC_SHUTDOWN_TIMEOUT"] == "3597"
    assert "SIGUSR1" in variables(pod)["PET_SIGNALS_TO_HANDLE"]


@pytest.mark.parametrize(
    ("text", "indexes", "limit"),
    [("3", [3], None), ("7,1-3, 2%2", [1, 2, 3, 7], 2), ("[0-9:4]", [0, 4, 8], None)],
)
def test_slurms_indexes(text, indexes, limit):
    assert read_sweep(Flags(array=text), None).indexes == (indexes, limit)


@pytest.mark.parametrize("text", ["USR1@120", "sigusr1@2m", "B:10@120"])
def test_slurms_signals(text):
    assert read_sweep(Flags(signal=text), 600).options.signal == ("USR1", 120)


@pytest.mark.parametrize(
    ("flags", "limit", "remedy"),
    [
        (Flags(array=""), None, "such as 0-19"),
        (Flags(array="5-1"), None, "goes upwards"),
        (Flags(array="1-5:0"), None, "at least 1"),
        (Flags(array="1-5%0"), None, "how many may run"),
        (Flags(array="0-999999999"), None, "10000 jobs"),
        (Flags(retries=-1), None, "0 to 1000"),
        (Flags(grace="0"), None, "from 1s"),
        (Flags(requeue_on_timeout=True), None, "needs a time limit"),
        (Flags(signal="USR1"), 60, "fewer seconds"),
        (Flags(signal="KILL@5"), 60, "one of HUP"),
    ],
)
def test_a_mistake_is_refused_before_a_cluster_is_asked(flags, limit, remedy):
    with pytest.raises((BadField, CommandError), match=remedy):
        read_sweep(flags, limit)
