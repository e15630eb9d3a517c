"""The tutorial's sweep, for any cluster: a crash, a timeout, a preemption and an evaluation."""

import csv
import io
import json

from tests.cli.shell import ROOT, SMALL
from tests.support.waiting import until

MEMBERS = [f"sweep-{index}" for index in range(20)]
CRASHES, TIMES_OUT, IS_PREEMPTED = (f"sweep-{index}" for index in (0, 2, 3))
GPUS = 3  # the quota of the queue `default`, in which the class `urgent` must preempt
PATIENCE = 400
# However busy the machine is, two members stop after their first epoch until they get a signal, and
# only one of them gets the warning of the time limit. The others' shells ignore it.
TRAIN = f"""
trap '' USR1
case $MUSTER_JOB/$MUSTER_ATTEMPT in
    {TIMES_OUT}/1) exec python sweep.py train "$0" --pause 3600 ;;
    {IS_PREEMPTED}/1)
        python sweep.py train "$0" --pause 3600 &
        trap 'kill $!; wait $!; exit' TERM
        wait ;;
    *) python sweep.py train "$0" --pause 0; exit ;;
esac
"""


async def run_and_read_afterwards(muster, checkpoints, user, *options):
    """`checkpoints` is a folder that every pod can write to, and `options` go to each `run`."""
    run = ("run", *SMALL, "--workdir", ROOT / "examples", *options)
    limit = ("--time", "10m", "--signal", "USR1@575", "--requeue-on-timeout")
    members = ("--name", "sweep", "--array", "0-19%6", "--gpus", 1, *limit)
    await muster.ok(*run, "-d", *members, "--", "sh", "-c", TRAIN, checkpoints)
    evaluate = ("python", "sweep.py", "evaluate", checkpoints)
    await muster.ok(*run, "-d", "--name", "evaluate", "--after-any", "sweep", *evaluate)
    await muster.ok(*run, "-d", "--name", "publish", "--after-ok", "sweep", "true")

    others = await muster.start("wait", *(each for each in MEMBERS if each != IS_PREEMPTED))
    await until(lambda: others.code is not None, others.__repr__, PATIENCE)
    assert others.code == 1
    await others.shows("| FloatingPointError")
    await (await muster.start("logs", "-f", IS_PREEMPTED)).shows("epoch 1:")
    assert (await muster.listed())["evaluate"]["state"] == "Waiting"
    urgent = ("--name", "urgent", "--priority", "urgent", "--nodes", GPUS, "--gpus", 1)
    for words in ((*run, *urgent, "true"), ("wait", "evaluate")):
        command = await (await muster.start(*words)).ended(PATIENCE)
        assert command.code == 0, command

    await muster.ok("cancel", "*")
    assert await muster.listed() == {}
    await _read(muster, user)


async def _read(muster, user):
    causes = dict.fromkeys([*MEMBERS, "evaluate", "urgent"], "Succeeded")
    causes |= {CRASHES: "Crashed", "publish": "DependencyFailed"}
    rows = []

    async def is_recorded():
        listed = await muster.ok("jobs", "--since", "1d", "-o", "csv")
        rows[:] = csv.DictReader(io.StringIO(listed.out))
        return {row["name"]: row["cause"] for row in rows} == causes

    await until(is_recorded, lambda: f"every job in the history: {rows}")
    assert [row["user"] for row in rows] == [user] * len(causes)

    every_log = (await muster.ok("logs", "sweep")).out
    assert f"/{CRASHES}] FloatingPointError: the loss has diverged" in every_log
    assert [each for each in MEMBERS if f"/{each}] saved after" not in every_log] == [CRASHES]
    assert "of 19 models" in (await muster.ok("logs", "evaluate")).out
    assert CRASHES in (await muster.ok("why", "publish")).out

    for member, cause in ((TIMES_OUT, "TimedOut"), (IS_PREEMPTED, "Preempted")):
        attempts = json.loads((await muster.ok("show", member, "-o", "json")).out)["attempts"]
        assert [each["cause"] for each in attempts] == [cause, "Succeeded"]
        assert "saved after epoch 1\n" in (await muster.ok("logs", member, "--attempt", 1)).out
        assert f"/{member}] resumed after epoch 1\n" in every_log
    assert attempts[0]["preemptor"]["job"] == "urgent"

    (usage,) = json.loads((await muster.ok("usage", "--by", "user", "-o", "json")).out)["items"]
    assert (usage["name"], usage["useful"] > 0, usage["lost"] > 0) == (user, True, True)
