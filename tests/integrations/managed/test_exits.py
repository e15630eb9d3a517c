"""What is said of a container's end, and what its log tells of when it failed."""

from datetime import UTC, datetime

import msgspec
import pytest

from muster.api.k8s.pod import ContainerState, Pod
from muster.integrations.managed import exits
from muster.integrations.managed.pod_failures import fault_of

RUNC = (
    "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc"
    ' create failed: unable to start container process: exec: "pyton": executable file not found'
    " in $PATH: unknown"
)


def failed(end, *, init=False):
    field = "initContainerStatuses" if init else "containerStatuses"
    statuses = [{"name": "fetch" if init else "main", "state": {"terminated": end}}]
    spec = {"containers": [{"name": "main"}], "initContainers": [{"name": "fetch"}]}
    return fault_of(msgspec.convert({"spec": spec, "status": {field: statuses}}, Pod))


@pytest.mark.parametrize(
    ("end", "cause", "words"),
    [
        ({"exitCode": 3}, "Crashed", "it exited with code 3"),
        ({"exitCode": 126}, "CannotStart", "chmod +x"),
        ({"exitCode": 127}, "CannotStart", "not found; check its name, the PATH"),
        ({"exitCode": 134}, "Crashed", "(SIGABRT): it aborted"),
        ({"exitCode": 135}, "Crashed", "/dev/shm"),
        ({"exitCode": 137}, "Crashed", "(SIGKILL): it was killed, most often for lack of memory"),
        ({"exitCode": 137, "reason": "OOMKilled"}, "OutOfMemory", "raise its memory"),
        ({"exitCode": 139}, "Crashed", "(SIGSEGV): native code crashed"),
        (
            {"exitCode": 128, "reason": "StartError", "message": RUNC},
            "CannotStart",
            'it did not start: exec: "pyton": executable file not found',
        ),
    ],
)
def test_an_end_has_a_cause_and_a_remedy(end, cause, words):
    fault = failed(end)
    assert (fault.cause, fault.container) == (cause, "main")
    assert words in fault.text


def test_a_failing_init_container_is_named():
    fault = failed({"exitCode": 2}, init=True)
    assert (fault.text, fault.container) == ("its init container fetch exited with code 2", "fetch")


def test_the_traceback_that_counts_is_the_first_of_the_last_ones():
    log = b"""2030-01-01T00:00:01.5Z Traceback (most recent call last):
not-a-time-but-just-as-long Traceback (most recent call last):
2030-01-01T00:09:57.250000000Z [rank2]: Traceback (most recent call last):
2030-01-01T00:09:59.000000000Z Traceback (most recent call last):
"""
    end = ContainerState(exit_code=1, finished_at=datetime(2030, 1, 1, 0, 10, tzinfo=UTC))
    assert exits.raised_at(log, end) == end.finished_at.timestamp() - 2.75
    assert exits.raised_at(log.partition(b"\n")[0], end) is None
