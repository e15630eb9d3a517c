"""Placing pods by the devices that they claim. tests/differential has the real kube-scheduler."""

import pytest

from muster.core.estimation.estimate import Snapshot, estimate_starts
from muster.core.model.admission import Pin
from muster.core.model.constraints import NODE_NAME, Selector
from muster.core.model.devices import resource_for
from muster.core.model.queues import Flavor, Preemption, PreemptionPolicy, Timing
from muster.core.model.resources import CLAIMS
from muster.core.model.topology import Topology
from muster.core.model.wait_reason import WaitCode
from muster.core.placement.devices import index
from muster.core.placement.pod_info import PodInfo
from tests.core.harness import queue
from tests.core.placement.device_cluster import DeviceCluster
from tests.core.placement.racks import required
from tests.support.claims import (
    GPUS,
    claim_template,
    device,
    device_class,
    exactly,
    first_available,
    partitioned,
    resource_claim,
    resource_slice,
    selecting,
)

BIG, SMALL = device(model="big"), device(model="small")
A_BIG_ONE = exactly(**selecting("it.model == 'big'"))
TAINTED = device({"taints": [{"key": "hot", "effect": "NoSchedule"}]})
TOLERANT = {"tolerations": [{"key": "hot", "operator": "Exists"}]}
ON_BUSES = [device(bus=n) for n in (0, 0, 0, 1, 1, 1)]
HALF_A_POOL = {"pool": {"name": "n0", "generation": 1, "resourceSliceCount": 2}}


def with_gpus(*devices, **fields):
    slices = (resource_slice(f"n{n}", each) for n, each in enumerate(devices))
    return DeviceCluster(len(devices), device_class(), *slices, **fields)


def gpus(count):
    return claim_template("gpus", exactly(count))


def in_rack(rack):
    term = {"matchExpressions": [{"key": "rack", "operator": "In", "values": [rack]}]}
    return {"nodeSelector": {"nodeSelectorTerms": [term]}}


@pytest.mark.parametrize(
    ("offered", "requests", "same", "pods"),
    [
        ({"devices": 8}, [exactly(3)], "", 2),
        ({"devices": 8}, [exactly(3), exactly(1)], "", 2),
        ({"devices": 8}, [exactly(None)], "", 1),
        ({"devices": 40}, [exactly(None)], "", 0),
        ({"devices": 2}, [exactly(2, adminAccess=True)], "", 64),
        ({"devices": [BIG, SMALL, BIG]}, [A_BIG_ONE], "", 2),
        ({"devices": [BIG, SMALL]}, [exactly(), A_BIG_ONE], "", 1),
        ({"devices": [BIG, SMALL, SMALL]}, [first_available(A_BIG_ONE, exactly(2))], "", 2),
        ({"devices": ON_BUSES}, [exactly(2)], f"{GPUS}/bus", 2),
        ({"devices": ON_BUSES}, [exactly(2), exactly(2)], f"{GPUS}/bus", 0),
        ({"devices": [TAINTED, {}]}, [exactly()], "", 1),
        ({"devices": [TAINTED, {}]}, [exactly(**TOLERANT)], "", 2),
        ({"devices": [TAINTED, {}]}, [exactly(None)], "", 0),
        (partitioned(4, 2, 2, 4, 1), [exactly()], "", 2),
        (partitioned(4, 4, 2, 2), [exactly()], "", 1),
        (partitioned(4, 4, 2, 2), [exactly(2)], "", 1),
    ],
)
def test_how_many_pods_a_node_holds(offered, requests, same, pods):
    muster = DeviceCluster(1, device_class(), resource_slice("n0", **offered))
    claim = claim_template("c", *requests, same=same)
    muster.submit("too-many", muster.role(claim, count=pods + 1))
    assert muster.reason("too-many").code is WaitCode.NO_NODE
    if pods:
        muster.submit("fits", muster.role(claim, count=pods))
        assert muster.nodes_of("fits") == {"n0": pods}
        assert muster.infos["fits"].admission.assignments[0].pin is Pin.NAME


@pytest.mark.parametrize(
    ("claim", "count", "words"),
    [
        (
            gpus(4),
            1,
            f"needs 4 devices of class {GPUS} on one node, and the most that suit it are 3",
        ),
        (gpus(2), 3, f"3 pods of 1 cpu, 2 devices of class {GPUS}, and the nodes could hold 2"),
        (claim_template("c", exactly(2), exactly(2)), 1, "meet all of that together"),
        (claim_template("c", exactly(**selecting("it.typo == 1"))), 1, "fails on device device-0"),
        (claim_template("c", exactly(**selecting("it.typo == 1"))), 1, "reads, and has none"),
        (claim_template("c", exactly(**selecting("has(it.new)"))), 1, "its selectors match are 0"),
    ],
)
def test_the_reason_names_the_class_and_the_figures(claim, count, words):
    muster = with_gpus(3, 2)
    assert words in muster.submit("job", muster.role(claim, count=count)).reason("job").text


def test_different_claims_draw_on_the_same_devices():
    muster = with_gpus(4, 4)
    muster.submit("pair", muster.role(gpus(3), count=2))
    muster.submit("two", muster.role(gpus(2)))
    muster.submit("ones", muster.role(gpus(1), count=2))
    assert muster.running == {"pair", "ones"}
    assert f"1 pod of 1 cpu, 2 devices of class {GPUS}" in muster.reason("two").text
    assert muster.finish("pair").running == {"two", "ones"}


def test_a_pod_that_could_take_another_pods_only_device_waits_until_that_has_it():
    muster = with_gpus([BIG, SMALL])
    muster.submit("picky", muster.role(claim_template("c", A_BIG_ONE)))
    assert muster.submit("easy", muster.role(gpus(1))).running == {"picky"}
    muster.allocate("picky", "n0", 0, pod="picky").start("picky", "n0")
    assert muster.running == {"picky", "easy"}


@pytest.mark.parametrize("claim_first", [True, False])
def test_a_pod_and_its_claim_count_once_in_whichever_order_they_are_seen(claim_first):
    muster = with_gpus(4)
    muster.submit("job", muster.role(gpus(3))).submit("two", muster.role(gpus(2)))
    steps = [
        lambda: muster.start("job", "n0"),
        lambda: muster.allocate("job", "n0", 0, 1, 2, pod="job"),
    ]
    for step in steps[::-1] if claim_first else steps:
        assert step().running == {"job"}
        assert not muster.cluster.unschedulable_pods(muster.infos["job"].gang)
    assert muster.submit("one", muster.role(gpus(1))).running == {"job", "one"}


def test_a_preemptor_waits_for_its_victims_claim_and_takes_no_second_victim():
    by_priority = Preemption(PreemptionPolicy.LOWER_PRIORITY)
    muster = with_gpus(2, 2, parts=[queue("q", {"any": {"cpu": 99}}, preemption=by_priority)])
    for name in ("a", "b"):
        (node,) = muster.submit(name, muster.role(gpus(2))).nodes_of(name)
        muster.allocate(name, node, 0, 1, pod=name).start(name, node)
    (victim,) = muster.submit("urgent", muster.role(gpus(1), count=2), priority=1).evicted
    muster.end_pod(victim).release()
    assert (len(muster.evictions), len(muster.running)) == (1, 1)
    assert "urgent" in muster.deallocate(victim).running


def test_a_claim_that_lingers_delays_new_plans_and_upsets_no_old_one():
    muster = with_gpus(2)
    muster.submit("sweep", muster.role(gpus(2)))
    muster.allocate("first", "n0", 0, 1, pod="sweep").start("sweep", "n0").end_pod("sweep")
    assert not muster.schedule().cluster.unschedulable_pods(muster.infos["sweep"].gang)
    assert not muster.finish("sweep").submit("next", muster.role(gpus(1))).running
    assert muster.deallocate("first").running == {"next"}


@pytest.mark.parametrize("loss", ["slice", "generation", "claim"])
def test_a_planned_node_that_loses_its_devices_no_longer_suits(loss):
    muster = with_gpus(2)
    gang = muster.submit("job", muster.role(gpus(2))).infos["job"].gang
    if loss == "slice":
        muster.cluster.set_slice(f"n0-{GPUS}", None)
    elif loss == "generation":
        newer = resource_slice("n0", [{"name": "only"}])
        newer["metadata"]["name"], newer["spec"]["pool"]["generation"] = "newer", 2
        muster.publish(newer)
    else:
        muster.allocate("theirs", "n0", 0)
    assert muster.schedule().scheduler.lost_nodes(gang.uid) == {"n0"}


def test_a_pool_counts_once_all_its_slices_are_there():
    first, second = (resource_slice("n0", [{"name": name}]) for name in "ab")
    for n, each in enumerate((first, second)):
        each["metadata"]["name"], each["spec"] = str(n), each["spec"] | HALF_A_POOL
    muster = DeviceCluster(1, device_class(), first)
    assert not muster.submit("job", muster.role(gpus(1))).running
    assert muster.publish(second).running == {"job"}


def test_devices_that_several_nodes_reach_are_given_out_once():
    muster = DeviceCluster(0, device_class(), *(resource_slice(r, 3, **in_rack(r)) for r in "ab"))
    for n, rack in enumerate("aaabb"):
        muster.node(f"n{n}", {"cpu": 2}, {"rack": rack})
    nodes = muster.submit("five", muster.role(gpus(1), count=5)).nodes_of("five")
    assert sum(nodes.get(f"n{n}", 0) for n in range(3)) in (2, 3)
    muster.submit("two", muster.role(gpus(1), count=2)).submit("one", muster.role(gpus(1)))
    assert muster.running == {"five", "one"}


def test_pods_that_share_a_claim_go_where_its_devices_are():
    muster, claim = with_gpus(2, 2), resource_claim("ours", exactly(2))
    for n in range(2):
        muster.node(f"n{n}", {"cpu": 4})
    assert not muster.submit("wide", muster.role(claim, count=5)).running
    (node,) = muster.submit("first", muster.role(claim, count=2)).nodes_of("first")
    assert muster.submit("second", muster.role(claim)).nodes_of("second") == {node: 1}
    muster.allocate("ours", node, 0, 1, node_terms=(Selector.of({NODE_NAME: node}),))
    assert muster.submit("third", muster.role(claim)).nodes_of("third") == {node: 1}
    assert node not in muster.submit("other", muster.role(gpus(2))).nodes_of("other")
    assert len(muster.submit("fourth", muster.role(claim)).running) == 4


def test_an_extended_resource_comes_from_the_class_where_the_node_does_not_list_it():
    name = "example.com/gpu"
    muster = with_gpus(4, 4)
    muster.node("n1", {name: 1}).publish(device_class(extendedResourceName=name))
    assert muster.submit("three", muster.role(requests={name: 3})).nodes_of("three") == {"n0": 1}
    muster.allocate("three", "n0", 0, 1, 2, pod="three").start("three", "n0", {name: 3})
    assert muster.submit("ones", muster.role(requests={name: 1}, count=3)).running == {"three"}
    muster.finish("ones").submit("two", muster.role(requests={name: 1}, count=2))
    assert muster.nodes_of("two") == {"n0": 1, "n1": 1}
    assert muster.submit("claimed", muster.role(gpus(1))).nodes_of("claimed") == {"n1": 1}


def test_devices_count_in_the_room_of_a_domain():
    parts = [queue("q", {"any": {"cpu": 99}}), Flavor("any", topology=Topology("t", ("rack",)))]
    muster = with_gpus(4, 1, 4, 4, parts=parts)
    for n, rack in enumerate("aabb"):
        muster.node(f"n{n}", 0, {"rack": rack})
    together = required("rack", group="all")
    leader = muster.role(gpus(1), name="leader", topology=together)
    muster.submit("job", leader, muster.role(gpus(2), count=3, topology=together))
    assert muster.nodes_of("job").keys() == {"n2", "n3"}
    muster.submit("next", muster.role(gpus(2), count=3, topology=required("rack")))
    assert "3 pods in one rack; the best rack, a, has room for 2" in muster.reason("next").text


def test_a_reservation_keeps_devices_from_a_long_job_and_not_from_a_short_one():
    muster = with_gpus(4, parts=[queue("q", {"any": {"cpu": 99}}, timing=Timing(reserve_after=0))])
    muster.submit("running", muster.role(gpus(2)), run_time=100)
    muster.allocate("running", "n0", 0, 1, pod="running").start("running", "n0")
    muster.now = 10
    muster.submit("whole", muster.role(gpus(4)))
    muster.submit("long", muster.role(gpus(1)), run_time=1000)
    assert muster.submit("short", muster.role(gpus(1)), run_time=5).running == {"running", "short"}
    starts = estimate_starts(Snapshot.of(muster.scheduler, muster.now))
    assert starts["whole"].start == pytest.approx(100, abs=1)
    muster.finish("short").end_pod("running").finish("running")
    assert muster.deallocate("running").running == {"whole"}


def test_claims_that_cost_too_much_are_left_to_kube_scheduler(monkeypatch):
    monkeypatch.setattr(index, "MOST_STEPS", 100)
    monkeypatch.setattr(index, "MOST_PER_NAMESPACE", 2)
    muster = with_gpus([device(serial=-1)], [device(serial=n) for n in range(8)])
    claims = [claim_template("c", exactly(**selecting("it.serial >= 0"))), gpus(1), gpus(2)]
    for n, claim in enumerate(claims):
        muster.submit(str(n), muster.role(claim))
    pins = [muster.infos[name].admission.assignments[0].pin for name in "012"]
    assert pins == [Pin.NONE, Pin.NAME, Pin.NONE]
    assert not any(map(muster.scheduler.lost_nodes, "012"))

    for name in "012":
        muster.finish(name)
    muster.now += index.FORGOTTEN_AFTER + 1
    assert not [r for r in muster.schedule().cluster.nodes.by_name["n0"].free if CLAIMS in r]
    assert (
        muster.submit("later", muster.role(gpus(2))).infos["later"].admission.assignments[0].pin
        is Pin.NAME
    )


def test_claims_are_tried_once_for_nodes_that_they_cannot_tell_apart():
    def steps(nodes, selector):
        muster = with_gpus(*([device(serial=n, model=n % 2)] for n in range(nodes)))
        claim = muster.role(claim_template("c", exactly(**selecting(selector))))
        resource = resource_for(claim.constraints.devices)
        muster.cluster.nodes.track(PodInfo("ns", claim.requests, constraints=claim.constraints))
        devices = muster.cluster.nodes.devices
        suited = {name for name, each in devices.nodes.items() if resource in each.demands}
        return index.MOST_STEPS - devices.tracked[resource].selection.steps_left, suited

    few, _ = steps(2, "it.model == 1")
    assert steps(6, "it.model == 1") == (few, {"n1", "n3", "n5"})
    more, suited = steps(6, "it.serial == 3")
    assert more > few
    assert suited == {"n3"}


def test_a_namespace_has_only_so_many_steps_for_its_costly_claims(monkeypatch):
    monkeypatch.setattr(index, "STEPS_PER_NAMESPACE", 150)
    monkeypatch.setattr(index, "FEW_STEPS", 40)
    muster = with_gpus([device(serial=n) for n in range(8)])

    def pin(name, **fields):
        muster.submit(name, muster.role(claim_template("c", exactly(**fields))))
        return muster.infos[name].admission.assignments[0].pin

    pins = [pin(str(n), **selecting(f"it.serial >= {n}")) for n in range(2)]
    assert [*pins, pin("cheap")] == [Pin.NAME, Pin.NONE, Pin.NAME]
