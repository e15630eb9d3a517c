"""Whether a deleted pod that exited with 0 had finished, or was told to stop."""

import msgspec
import pytest

from muster.api.k8s.meta import moment
from muster.api.k8s.pod import Pod
from muster.integrations.managed.pods import read_pod_state

CREATED = 1_900_000_000
DELETED = CREATED + 100


@pytest.mark.parametrize("grace", [30, 0])  # 0 once its kubelet has confirmed the deletion
@pytest.mark.parametrize(
    ("ended", "clock", "was_told"),
    [
        (-20, 0, False),
        (-2, 0, False),
        (-1, 0, True),
        (0, 0, True),
        (0, -60, True),
        (-9, -60, False),
    ],
)
def test_an_end_that_is_reported_after_the_deletion(grace, ended, clock, was_told):
    end = {"terminated": {"exitCode": 0, "finishedAt": moment(DELETED + ended + clock)}}
    metadata = {
        "generation": 2,
        "creationTimestamp": moment(CREATED),
        "deletionTimestamp": moment(DELETED + (grace or 8)),
        "deletionGracePeriodSeconds": grace,
    }
    status = {
        "phase": "Succeeded",
        "observedGeneration": 2,
        "startTime": moment(CREATED + clock),
        "containerStatuses": [{"name": "main", "state": end}],
    }
    pod = msgspec.convert({"metadata": metadata, "status": status}, Pod)
    state = read_pod_state(pod, "main", None, False, seen_deleted_at=None if grace else DELETED)
    assert state.deleting == was_told
