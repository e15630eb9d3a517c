import json

import pytest

from muster.api.k8s.meta import reader
from muster.api.kueue.workload import Workload
from muster.integrations.workload.reader import read_queue_position
from tests.support import manifests


@pytest.mark.parametrize(("reason", "queued_at"), [("RequeuedAtTimeLimit", 60), ("Preempted", 5)])
def test_a_timeout_goes_to_the_back_and_a_preemption_keeps_its_place(reason, queued_at):
    stored = manifests.workload("a")
    stored["metadata"]["annotations"]["muster/submitted"] = "5/1"
    evicted = {"type": "Evicted", "status": "True", "reason": reason}
    stored["status"] = {"conditions": [evicted | {"lastTransitionTime": "1970-01-01T00:01:00Z"}]}
    assert read_queue_position(reader(Workload)(json.dumps(stored).encode())).queued_at == queued_at
