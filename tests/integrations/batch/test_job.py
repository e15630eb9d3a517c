"""What is read from the status of a `batch/v1` Job."""

import msgspec
import pytest

from muster.api.k8s.meta import reader
from muster.integrations.batch.job import Job
from tests.support.manifests import job

READINESS = {
    "starting": ({"active": 2, "ready": 1}, False),
    "started": ({"active": 2, "ready": 2}, True),
    "one pod has made way for the next": ({"active": 2, "ready": 1, "succeeded": 1}, True),
    "its next pods are not made": ({"succeeded": 2}, False),
    "its last success is not counted yet": (
        {"succeeded": 3, "uncountedTerminatedPods": {"succeeded": ["uid"]}},
        True,
    ),
    "nothing is left to do": ({"succeeded": 4}, True),
}


@pytest.mark.parametrize(("status", "ready"), READINESS.values(), ids=READINESS)
def test_readiness(status, ready):
    manifest = job("job", pods=2, completions=4, suspend=False) | {"status": status}
    assert reader(Job)(msgspec.json.encode(manifest)).progress().ready is ready
