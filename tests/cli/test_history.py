"""The commands that read the history, on the local cluster."""

import csv
import io
import json

from tests.cli.shell import SMALL, job
from tests.support.waiting import until


def rows(command):
    return list(csv.DictReader(io.StringIO(command.out)))


async def test_deleted_jobs_are_listed_shown_summed_and_replayed(muster, kubectl):
    run = ("run", *SMALL, "--gpus", 1)
    assert (await muster(*run, "--name=crash", "sh", "-c", "sleep 1; exit 3")).code == 3
    await muster.ok(*run, "--name=stays", "true")
    await kubectl.create(job("never", "true", pod={"nodeSelector": {"no": "such"}}))
    await kubectl.workload("never")

    async def recorded():
        path = f"/apis/history.muster.local/v1/namespaces/{kubectl.namespace}/jobrecords"
        return len((await kubectl.client.read(path, dict))["jobs"]) == 3

    await until(recorded)
    await muster.ok("cancel", "crash", "never")

    assert (await muster("wait", "stays", "crash")).code == 3
    (await muster("wait", "never")).refused("never was deleted before it ended")
    assert "pytorchjob/crash failed" in (await muster.ok("why", "crash")).out
    (await muster("show", "crush")).refused("there is no job 'crush'")
    shown = json.loads((await muster.ok("show", "crash", "-o", "json")).out)
    assert (shown["job"]["exitCode"], shown["job"]["user"]) == (3, "admin")
    assert [(each["cause"], each["preemptor"]) for each in shown["attempts"]] == [("Crashed", None)]
    assert (bool(shown["deletedAt"]), shown["manifest"]["kind"]) == (True, "PyTorchJob")
    assert "sh -c 'sleep 1; exit 3'" in (await muster.ok("show", shown["job"]["uid"])).out
    live = (await muster.ok("show", "stays")).out
    assert ("Succeeded" in live, "Deleted" in live) == (True, False)

    assert list(await muster.listed()) == ["stays"]
    table = (await muster.ok("jobs", "--since=2020-01-31", "--mine", "--state=FAILED")).out
    assert [line.split()[0] for line in table.splitlines()] == ["NAME", "pytorchjob/crash"]
    (used,) = rows(await muster.ok("usage", "--by=user", "-o", "csv"))
    listing = await muster.ok("jobs", "--since=30d", "-o", "csv")
    assert sorted((row["name"], row["state"], bool(row["deleted"])) for row in rows(listing)) == [
        ("crash", "Failed", True),
        ("never", "Cancelled", True),
        ("stays", "Succeeded", False),
    ]
    hours = sum(float(row["gpu_hours"]) for row in rows(listing))
    assert used["user"] == "admin"
    assert abs(float(used["total"]) - hours) < 1e-5 < hours

    (muster.folder / "trace.csv").write_text(listing.out)
    replay = await muster.ok("simulate", "trace.csv", "--nodes=1", "--policy=default", "-o", "json")
    assert json.loads(replay.out)["jobs"] == 2
    assert "jobs that never ran, which are left out: 1" in replay.err
