"""Which gated pods take a vacancy."""

import pytest

from muster.core.workload.gates import PodPlacement, to_ungate
from tests.core.workload.test_next_action import BEHIND_A_GATE, HEALTHY, seen


@pytest.mark.parametrize(
    ("older", "chosen"),
    [({}, "older"), ({"deleting": True}, "newer"), ({"barred": True}, "newer")],
)
def test_the_oldest_pod_that_may_run_takes_it(older, chosen):
    pods = [PodPlacement(f"running-{n}", "main") for n in range(3)]
    pods += PodPlacement("older", "main", True, **older), PodPlacement("newer", "main", True)
    let_through = to_ungate(seen(BEHIND_A_GATE, HEALTHY, 5), pods, {"main": {"node": 1}})
    assert [name for name, _ in let_through] == [chosen]
