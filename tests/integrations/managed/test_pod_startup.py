"""How long a job has to become ready, given what its pods are doing."""

import msgspec
import pytest

from muster.api.k8s.meta import moment
from muster.api.k8s.pod import Pod
from muster.core.workload.startup import Startup
from muster.integrations.managed.pod_startup import FailedSandbox, read_startup

MINUTE = 60
NOW = 45 * MINUTE


def at(minute):
    return moment(minute * MINUTE).isoformat()


def waiting(reason="PodInitializing"):
    return {"state": {"waiting": {"reason": reason}}}


def running(since=0, restarts=0):
    return {"state": {"running": {"startedAt": at(since)}}, "restartCount": restarts}


def ended(minute, code=0):
    return {"state": {"terminated": {"finishedAt": at(minute), "exitCode": code}}}


def pod(main=None, *, node="n", created=0, failed_at=None, **inits):
    main = main or waiting()
    declared = [{"name": n, "restartPolicy": "Always" * (n == "sidecar")} for n in inits]
    status = {
        "phase": "Running" if "running" in main["state"] else "Pending",
        "initContainerStatuses": [{"name": name, **each} for name, each in inits.items()],
        "containerStatuses": [{"name": "main", **main}],
    }
    body = {
        "metadata": {"creationTimestamp": at(created)},
        "spec": {"nodeName": node, "initContainers": declared},
        "status": status,
    }
    events = [FailedSandbox(last_timestamp=moment(failed_at * MINUTE))] if failed_at else []
    return read_startup(msgspec.convert(body, Pod), events, NOW)


DOWNLOADS, WAITS = pod(download=running()), pod(**{"muster-wait": running()})
CRASHES = pod(download=waiting("CrashLoopBackOff"))
# The pods, and the deadline in minutes at the first try and at the third.
CASES = {
    "downloads": ([DOWNLOADS], 240, 720),
    "downloads again": ([pod(download=running(20, restarts=1))], 240, 720),
    "pulls": ([pod(waiting("ContainerCreating"))], 240, 720),
    "pulls after a brief fault": ([pod(waiting("ContainerCreating"), failed_at=1)], 240, 720),
    "has no sandbox": ([pod(waiting("ContainerCreating"), failed_at=42)], 30, 30),
    "has no image": ([pod(waiting("ImagePullBackOff"))], 30, 30),
    "is between crashes": ([CRASHES], 30, 30),
    "is about to crash again": ([pod(download=running(44, restarts=9))], 30, 30),
    "has just crashed": ([pod(download=ended(44, 1))], 30, 30),
    "only waits for its master": ([WAITS], 30, 90),
    "waits for a master that downloads": ([WAITS, DOWNLOADS], 240, 720),
    "downloads beside one that crashes": ([DOWNLOADS, CRASHES], 30, 30),
    "downloads beside one that has no node": ([DOWNLOADS, pod(node="")], 30, 30),
    "has just been replaced": ([DOWNLOADS, pod(node="", created=44)], 74, 74),
    "has just started": ([pod(running(41), download=ended(40))], 71, 131),
    "runs, and is not ready": ([pod(running(), sidecar=running())], 30, 90),
    "has no pod": ([], 30, 90),
}


@pytest.mark.parametrize(("pods", "first", "third"), CASES.values(), ids=CASES)
def test_the_deadline(pods, first, third):
    startup = Startup.of_all(pods)
    assert [startup.deadline(0, 30 * MINUTE, n) / MINUTE for n in (0, 2)] == [first, third]


def test_no_number_of_steps_puts_the_deadline_off_for_ever():
    assert Startup(last_step=10**9).deadline(0, 30, 0) == 240
