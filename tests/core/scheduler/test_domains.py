"""A required domain holds as nodes are lost or relabelled, as a gang grows, and with no pins."""

import pytest
from msgspec.structs import replace

from muster.core.model.admission import Pin
from muster.core.model.constraints import Constraints
from muster.core.model.gang import PodControl
from muster.core.model.level_words import ANY_TOPOLOGY
from muster.core.model.node_pools import NodePool
from muster.core.model.queues import Flavor
from muster.core.model.ranks import ByRank, RankLabel, Ranks
from muster.core.model.topology import Topology, TopologyRequest, nodes_by_rank
from muster.core.model.wait_reason import WaitCode
from tests.core.harness import queue
from tests.core.racks import PAIRS, PREFERS_A_RACK, RACKS, Racks, pods

MANAGED = {"control": PodControl.MANAGED}
EVERY_CONTROL = pytest.mark.parametrize(
    "control", [PodControl.MANAGED, PodControl.GATED, PodControl.COMPOSED]
)


def ranks(env, name="job"):
    return nodes_by_rank(env.infos[name].admission.assignments[0].order)


def lose(env, node):
    env.cluster.set_node(node, None)
    return env.end_pods(node=node).schedule()


@EVERY_CONTROL
@pytest.mark.parametrize("lost", range(3))
def test_a_lost_node_is_replaced_in_the_rack_and_the_other_ranks_stay(control, lost):
    env = Racks(a=3).submit("job", pods(3), control=control).bind("job")
    before = ranks(env)
    lose(env.move("b0", "b").move("spare", "a").move("c0", "c"), before[lost])
    assert ranks(env) == [*before[:lost], "spare", *before[lost + 1 :]]


@EVERY_CONTROL
def test_with_no_room_in_the_rack_the_gang_cannot_be_made_whole(control):
    env = Racks(a=2).submit("job", pods(2), control=control).bind("job")
    lose(env.move("b0", "b").move("b1", "b"), "a1")
    assert env.scheduler.lost_nodes("job") == {"a1"}
    assert env.end_pods(job="job").release("job").racks_of("job") == {"b"}


def test_a_lost_node_is_replaced_in_the_rack_of_its_slice():
    env = Racks(a=2, b=2).submit("job", pods(4, PAIRS), **MANAGED).bind("job")
    lose(env.move("a2", "a").move("b2", "b"), "b0")
    assert ranks(env) == ["a0", "a1", "b2", "b1"]
    assert lose(env, "b1").scheduler.lost_nodes("job") == {"b1"}


def test_a_gang_that_only_prefers_its_rack_leaves_it():
    env = Racks(a=2).submit("job", pods(2, PREFERS_A_RACK), **MANAGED).bind("job")
    assert lose(env.move("b0", "b"), "a1").nodes_of("job") == {"a0": 1, "b0": 1}


@EVERY_CONTROL
def test_an_elastic_gang_grows_only_in_its_rack(control):
    env = Racks(a=2).submit("job", pods(4, min_count=1), control=control).bind("job")
    assert ranks(env.move("b0", "b").move("b1", "b").schedule()) == ["a0", "a1"]
    assert ranks(env.move("a2", "a").schedule()) == ["a0", "a1", "a2"]


@EVERY_CONTROL
@pytest.mark.parametrize("least", [0, 2])
def test_above_its_minimum_a_gang_starts_and_grows_by_whole_slices(control, least):
    env = Racks(a=3).submit("job", pods(6, PAIRS, min_count=least), control=control).bind("job")
    assert ranks(env) == ["a0", "a1"]
    assert ranks(env.move("b0", "b").schedule()) == ["a0", "a1"]
    assert ranks(env.move("a3", "a").schedule()) == ["a0", "a1", "a2", "a3"]


def end(env, *ended, reclaimed=True):
    """The pods of these ranks succeed, and their Workload comes to say so."""
    info = env.infos["job"]
    (role,), nodes = info.gang.roles, ranks(env)
    known = replace(role.ranks, ended=role.ranks.ended.union(ended))
    role = replace(role, ranks=known)
    if reclaimed:
        role = replace(role, count=known.left, min_count=max(role.minimum - len(ended), 0))
    for rank in ended:
        env.end_pods(node=nodes[rank])
    env.write(info, gang=replace(info.gang, roles=(role,)))
    return env.schedule()


def vacancies(env):
    return set(env.cluster.assumed_pods(env.infos["job"].gang).get("main", ()))


def test_the_vacancy_is_that_of_the_rank_that_failed_and_not_of_one_that_has_ended():
    env = Racks(a=2, b=2).submit("job", pods(4, PAIRS, ranks=Ranks(4)), **MANAGED).bind("job")
    assert vacancies(end(env, 0).end_pods(node="b1").schedule()) == {"b1"}


def test_the_vacancy_is_that_of_the_pod_that_waits_at_its_gate():
    by_rank = ByRank((RankLabel("index"),))
    env = Racks(a=2, b=2).submit("job", pods(4, PAIRS, by_rank=by_rank), control=PodControl.GATED)
    info = env.bind("job").end_pods(node="a0").end_pods(node="b1").infos["job"]
    env.write(info, gang=replace(info.gang, roles=(pods(3, PAIRS, by_rank=by_rank),)))
    env.pod("again", "", 4, job="job", role="main", labels={"index": "3"})
    assert vacancies(env.schedule()) == {"b1"}


def test_a_gang_stays_as_it_is_until_its_workload_says_that_a_rank_has_ended():
    env = Racks(a=2, b=2).submit("job", pods(4, PAIRS, ranks=Ranks(4)), **MANAGED).bind("job")
    assert end(env, 0, reclaimed=False).scheduler.lost_nodes("job") is None
    assert ranks(env) == ["a0", "a1", "b0", "b1"]


def test_a_later_slice_does_not_take_the_nodes_that_two_others_have_left():
    role = pods(6, PAIRS, min_count=4, ranks=Ranks(6))
    env = Racks(a=2, b=2).submit("job", role, **MANAGED).bind("job")
    assert vacancies(end(env, 0, 2)) == set()
    assert ranks(end(env, 3)) == ["", "a1", "", "", "b0", "b1"]


def test_roles_share_their_rack_though_their_flavors_have_different_topologies():
    env = Racks(queue("q", {"any": 4, "other": 4}))
    other = Flavor("other", {"pool": "other"}, topology=Topology("flat", ("rack",)))
    flavors = {"any": Flavor("any", {"pool": "any"}, topology=RACKS), "other": other}
    env.configure(replace(env.config, flavors=flavors))
    for rack, pool in (("a", "any"), ("b", "other")):
        env.node(f"{rack}0", 4, {"rack": rack, "pool": pool})
    within = TopologyRequest("Rack", required=True, group="job", topology=ANY_TOPOLOGY)
    assert not env.submit("job", pods(1, within, name="leader"), pods(1, within)).running
    assert env.node("b1", 4, {"rack": "b", "pool": "any"}).schedule().racks_of("job") == {"b"}


@pytest.mark.parametrize("is_quota_free", [True, False])
def test_a_gang_that_needs_a_node_with_no_rack_is_told_of_the_label(is_quota_free):
    env = Racks(queue("q", 12), a=2).node("stray", 4)
    if not is_quota_free:
        env.put("other", "a0")
    reason = env.submit("job", pods(3, None), preempts=False).reason("job")
    assert reason.code is WaitCode.NO_NODE
    assert "lack the label rack, such as stray" in reason.text


def test_a_level_that_no_flavor_has_is_answered_with_those_that_they_have():
    text = Racks(a=1).submit("job", pods(1, TopologyRequest("row", True))).reason("job").text
    assert "row, only rack, kubernetes.io/hostname. Change the topology" in text


@pytest.mark.parametrize("request_", [pods(3), pods(4, PAIRS)], ids=["whole", "slices"])
def test_a_node_that_leaves_the_rack_before_its_pod_is_bound_is_replaced(request_):
    env = Racks(a=request_.count).submit("job", request_, **MANAGED)
    env.pod("first", "a0", 4, job="job", role="main").move("spare", "a").move("a1", "b").schedule()
    assert ranks(env)[:3] == ["a0", "spare", "a2"]


def test_with_no_other_node_the_gang_does_not_start_across_racks():
    env = Racks(a=3).submit("job", pods(3), **MANAGED).move("a1", "b").schedule()
    assert env.scheduler.lost_nodes("job") == {"a1"}


def test_pods_follow_those_that_are_bound():
    env = Racks(a=2, b=1).submit("job", pods(2), **MANAGED)
    env.pod("first", "a0", 4, job="job", role="main").schedule().move("a0", "b").schedule()
    assert ranks(env) == ["a0", "b0"]


def test_a_running_pod_stays_on_a_node_that_is_relabelled():
    env = Racks(a=3).submit("job", pods(2), **MANAGED).bind("job")
    before = ranks(env)
    assert ranks(env.move(before[0], "b").schedule()) == before
    assert env.scheduler.lost_nodes("job") is None


def test_a_preemptor_does_not_start_on_a_node_that_left_the_rack_meanwhile():
    env = Racks(a=2).put("victim", "a0").submit("job", pods(2), priority=5)
    assert "job" not in env.move("a1", "b").release().running


@pytest.mark.parametrize(
    ("cluster", "gang", "role"),
    [
        ({"config": {"quota_only": True}}, {}, {}),
        ({"flavor": {"autoscaled": True}}, {}, {}),
        ({}, {"unpinned": True}, {}),
        ({}, {}, {"constraints": Constraints(opaque=True)}),
    ],
)
def test_a_required_rack_is_never_left_to_kube_scheduler(cluster, gang, role):
    env = Racks(a=1, b=1, **cluster).submit("job", pods(2, **role), **gang)
    assert not env.running
    (assignment,) = env.move("b1", "b").schedule().infos["job"].admission.assignments
    assert (assignment.nodes, assignment.pin) == ({"b0": 1, "b1": 1}, Pin.NAME)
    env.submit("loose", pods(1, PREFERS_A_RACK, **role), **gang)
    assert env.infos["loose"].admission.assignments[0].pin is Pin.NONE


def test_only_a_gang_that_requires_no_domain_waits_for_an_autoscaler():
    env = Racks(a=1, b=1).set_pools(NodePool("ca", "gpus")).submit("job", pods(2))
    assert "ProvisioningRequest" in env.reason("job").text
    env.submit("mixed", pods(1), pods(3, None, name="loose"))
    assert env.submit("loose", pods(3, PREFERS_A_RACK)).running == {"loose"}
