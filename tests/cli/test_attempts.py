"""Who is blamed for a failure, with real processes and their logs."""

import json

from muster import keys
from tests.cli.shell import gate, job
from tests.support.kubectl import condition

TRACEBACK = "echo 'Traceback (most recent call last):'"


async def test_the_rank_that_raised_first_is_named_though_it_exits_last(muster, kubectl):
    script = f"""
        if [ $MUSTER_ATTEMPT$JOB_COMPLETION_INDEX != 11 ]; then
            {gate(muster.folder / "raised")}; {TRACEBACK}; exit 1
        fi
        {TRACEBACK}; {gate(muster.folder / "peer-failed")}; exit 1
    """
    ranks = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
    ranks |= {"backoffLimit": 2, "backoffLimitPerIndex": 0}
    manifest = job("gang", script, spec=ranks)
    attempt = {"fieldRef": {"fieldPath": f"metadata.annotations['{keys.ATTEMPT}']"}}
    (main,) = manifest["spec"]["template"]["spec"]["containers"]
    main["env"] = [{"name": "MUSTER_ATTEMPT", "valueFrom": attempt}]

    await muster.ok("run", "--detach", "-f", muster.manifest(manifest))
    # A line gets its time when the node reads it, which may be a while after it was printed.
    follower = await muster.start("logs", "gang", "--follow")
    await follower.shows("Traceback")
    (muster.folder / "raised").touch()
    await kubectl.until("Job", "gang", lambda found: found["status"].get("failed"))
    (muster.folder / "peer-failed").touch()
    await kubectl.workload("gang", lambda found: condition(found, "Finished"))
    await kubectl.delete_all("Pod")

    answer = json.loads((await muster.ok("why", "gang", "-o", "json")).out)
    assert answer["job"]["reason"].startswith("rank 1 exited with code 1")
    assert (answer["job"]["cause"], bool(answer["job"]["user"])) == ("Crashed", True)
    assert [each["firstFailure"]["rank"] for each in answer["attempts"]] == ["1"]
