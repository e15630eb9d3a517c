"""The parts of the comparison with Kueue that need no Kueue."""

import json

import pytest

from benchmarks.kueue_parity import report
from benchmarks.kueue_parity.attribution import first_difference
from benchmarks.kueue_parity.behaviours import Behaviour
from benchmarks.kueue_parity.generator import generate
from benchmarks.kueue_parity.replay import outcomes
from benchmarks.kueue_parity.scenario import (
    ENDLESS,
    Edit,
    Observation,
    Outcome,
    Scenario,
    Share,
    Submit,
    manifest,
    name_of,
    scenario_of,
)
from benchmarks.kueue_parity.step_state import step_state
from muster.core.cache.quota_tree import QuotaTree


def test_a_scenario_depends_on_its_seed_and_number():
    assert generate(1, 7) == generate(1, 7)
    assert generate(1, 7).steps != generate(2, 7).steps


def test_scenarios_are_valid_and_keep_to_their_own_names():
    for scenario in (generate(0, number) for number in range(40)):
        start = step_state(scenario, len(scenario.steps) - 1, None)
        assert {fault.code for fault in QuotaTree(start.config).inactive.values()} <= {"Stopped"}
        names = [*map(name_of, scenario.queues), *(gang.uid for gang in start.waiting)]
        assert set(map(scenario_of, names)) == {scenario.name}


def test_scenarios_use_every_feature():
    scenarios = [generate(0, number) for number in range(40)]
    edits = [step.queue for s in scenarios for step in s.steps if isinstance(step, Edit)]
    workloads = [step.workload for s in scenarios for step in s.steps if isinstance(step, Submit)]
    text = json.dumps([[s.queues for s in scenarios], edits, workloads])
    features = """parentName borrowingLimit lendingLimit StrictFIFO LowerOrNewerEqualPriority Any
        maxPriorityThreshold PreemptionOverBorrowing weight HoldAndDrain minCount p1 pods
        example.com/gpu nodeSelector affinity tolerations"""
    assert [word for word in features.split() if f'"{word}"' not in text] == []


def scenario(quotas, *gangs):
    """One queue that preempts by priority. A gang is its priority and the cpus of each pod set."""
    flavors = [
        {"name": name, "resources": [{"name": "cpu", "nominalQuota": cpus}]}
        for name, cpus in quotas.items()
    ]
    spec = {
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}],
        "preemption": {"withinClusterQueue": "LowerPriority"},
    }
    local = {"clusterQueue": "q", "stopPolicy": "None"}
    queues = (manifest("ClusterQueue", "q", spec), manifest("LocalQueue", "q", local))
    return Scenario("s0", False, queues, tuple(submit(*each) for each in enumerate(gangs)))


def submit(index, gang):
    def pod_set(number, cpus):
        containers = [{"name": "main", "resources": {"requests": {"cpu": cpus}}}]
        return {"name": f"p{number}", "count": 1, "template": {"spec": {"containers": containers}}}

    pod_sets = [pod_set(*each) for each in enumerate(gang[1:])]
    spec = {"queueName": "q", "priority": gang[0], "podSets": pod_sets}
    return Submit(manifest("Workload", f"w{index}", spec))


def observation(admitted="", evicted="", flavors=("plain",), why="InClusterQueue"):
    shares = tuple(Share(1, {"cpu": flavor}) for flavor in flavors)
    evictions = tuple((name, why) for name in evicted.split())
    outcome = Outcome(dict.fromkeys(admitted.split(), shares), evictions)
    return Observation(outcome, tuple(admitted.split()))


CROWDED = scenario({"plain": 4}, (0, 2), (0, 1), (0, 1), (1, 2))
FILLING = [observation("w0"), observation("w0 w1"), observation("w0 w1 w2")]
FEWEST, NEWEST = observation("w1 w2 w3", "w0"), observation("w0 w3", "w1 w2")


def test_agreement_is_no_difference():
    assert first_difference(CROWDED, [*FILLING, FEWEST], [*FILLING, FEWEST]) is None


def test_a_difference_is_put_down_to_the_one_behaviour_that_gives_it():
    difference = first_difference(CROWDED, [*FILLING, NEWEST], [*FILLING, FEWEST])
    assert (difference.index, difference.unexplained) == (3, "")
    assert difference.behaviours == (Behaviour.NEWEST_VICTIMS,)


@pytest.mark.parametrize(
    ("kueue", "muster", "unexplained"),
    [
        pytest.param(observation("w2 w3", "w0 w1"), FEWEST, "Kueue", id="other victims"),
        pytest.param(
            observation("w0 w3", "w1 w2", why="Deactivated"), FEWEST, "Kueue", id="reason"
        ),
        pytest.param(NEWEST, FILLING[-1], "muster", id="muster does nothing"),
        pytest.param(FEWEST, NEWEST, "muster", id="the wrong way round"),
        pytest.param(Observation(ENDLESS), Observation(ENDLESS), "muster", id="both loop"),
    ],
)
def test_what_no_behaviour_gives_is_unexplained(kueue, muster, unexplained):
    difference = first_difference(CROWDED, [*FILLING, kueue], [*FILLING, muster])
    assert difference.unexplained == unexplained
    text = "\n".join(report.describe(difference, 5, in_full=True))
    assert "UNEXPLAINED" in text
    assert "--seed 5 --only 0" in text


@pytest.mark.parametrize(
    ("behaviours", "expected"),
    [
        (set(), observation("w0", flavors=("east", "plain"))),
        ({Behaviour.NO_BACKTRACKING}, observation()),
        (set(Behaviour), observation("w0", flavors=("east", "plain"))),
    ],
)
def test_kueue_gets_by_resuming_its_scan_what_muster_gets_by_going_back(behaviours, expected):
    start = step_state(scenario({"plain": 4, "east": 1}, (0, 1, 4)), 0, None)
    assert outcomes(start, behaviours, max_repeats=5) == [expected.outcome]
