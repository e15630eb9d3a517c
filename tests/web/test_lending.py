import random
from collections import Counter

import pytest

from muster.api.k8s.node import Node
from muster.api.kueue.queues import ClusterQueue, Cohort
from muster.core.model.resources import ONE
from muster.integrations.volcano.queue import Queue
from muster.view.devices import ClaimedGpus, capacity_with_gpus
from muster.view.lending import Account, Member, kueue_members, loans, volcano_members
from tests.support import manifests
from tests.support.manifests import GPU
from tests.web.objects import make, status_using


def groups(nominal, **limits):
    quota = {"name": GPU, "nominalQuota": nominal, **limits}
    return [{"coveredResources": [GPU], "flavors": [{"name": "any", "resources": [quota]}]}]


def queue(name, nominal, used, cohort="all", **limits):
    spec = {"resourceGroups": groups(nominal, **limits), "cohortName": cohort}
    return make(ClusterQueue, manifests.cluster_queue(name, **spec), status=status_using(used))


def cohort(name, nominal=0, parent=""):
    spec = {"resourceGroups": groups(nominal), "parentName": parent}
    return make(Cohort, manifests.kueue("Cohort", name, **spec))


def told(members):
    return [f"{by} {amount / ONE:g} to {to}" for _, by, to, amount in loans(list(members))]


@pytest.mark.parametrize(
    ("queues", "cohorts", "expected"),
    [
        ([queue("a", 4, 4), queue("b", 4, 0)], [], []),
        ([queue("a", 4, 9), queue("b", 4, 2), queue("c", 4, 0)], [], ["c 4 to a", "b 1 to a"]),
        (
            [queue("a", 0, 3), queue("b", 9, 0, lendingLimit=1), queue("c", 2, 0)],
            [],
            ["c 2 to a", "b 1 to a"],
        ),
        (
            [queue("a", 0, 3), queue("b", 9, 0)],
            [cohort("all", 2)],
            ["cohort all 2 to a", "b 1 to a"],
        ),
        ([queue("a", 0, 3), queue("b", 9, 0, "apart")], [], []),
        (
            [queue("a", 0, 3, "team"), queue("near", 1, 0, "team"), queue("far", 9, 0)],
            [cohort("team", parent="all")],
            ["near 1 to a", "far 2 to a"],
        ),
        ([queue("a", 0, 3), queue("b", 9, 0)], [cohort("all", parent="all")], []),
    ],
)
def test_who_lends_to_whom(queues, cohorts, expected):
    assert told(kueue_members(queues, cohorts)) == expected


@pytest.mark.parametrize(
    ("capacity", "expected"),
    [
        (16, ["unassigned capacity 5 to volcano:default"]),
        (9, ["unassigned capacity 1 to volcano:default", "volcano:team 4 to volcano:default"]),
    ],
)
def test_a_volcano_queue_takes_what_nobody_deserves_first(capacity, expected):
    queues = [
        make(Queue, manifests.volcano_queue("default"), status={"allocated": {GPU: 5}}),
        make(Queue, manifests.volcano_queue("org", deserved={GPU: 8})),
        make(Queue, manifests.volcano_queue("team", parent="org", deserved={GPU: 8})),
    ]
    assert told(volcano_members(queues, {GPU: capacity * ONE})) == expected


@pytest.mark.parametrize("seed", range(50))
def test_all_that_is_borrowed_is_lent_and_only_from_what_is_idle(seed):
    rng, slot = random.Random(seed), ("any", GPU)
    accounts = {f"q{n}": Account(rng.randrange(9), rng.randrange(9)) for n in range(8)}
    members = [Member(name, rng.choice("xyz"), {slot: each}) for name, each in accounts.items()]
    moved = Counter()
    for _, lender, borrower, amount in loans(
        [*members, Member("y", "x", {}), Member("z", "y", {})]
    ):
        moved.update({lender: amount, borrower: -amount})
    idle = {name: each.nominal - each.used for name, each in accounts.items()}
    assert all(min(idle[name], 0) <= moved[name] <= max(idle[name], 0) for name in idle)
    assert sum(abs(idle[name] - moved[name]) for name in idle) == abs(sum(idle.values()))


def test_gpus_in_slices_are_lent_too():
    status = {"allocated": {"gpus": 5}, "muster": {"deviceResources": {"cards": "gpus"}}}
    team = make(
        Queue, manifests.volcano_queue("team", deserved={"deviceclass/cards": 2}), status=status
    )
    nodes = [make(Node, manifests.node("a"))]
    capacity = capacity_with_gpus(nodes, ClaimedGpus({"a": 8, "gone": 8}), team.status.allocated)
    assert capacity["gpus"] == 8 * ONE
    assert told(volcano_members([team], capacity)) == ["unassigned capacity 3 to volcano:team"]
