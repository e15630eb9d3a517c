"""Who is admitted, on which flavor, and what the rest are told."""

import pytest
from msgspec.structs import replace

from muster.core.model.constraints import Constraints, Selector, Taint, Toleration
from muster.core.model.queues import (
    Flavor,
    Fungibility,
    Preemption,
    PreemptionPolicy,
    ResourceGroup,
)
from muster.core.model.wait_reason import WaitCode
from muster.core.workload.info import Owner
from tests.core.harness import SchedulerHarness, cohort, queue, quota, role


@pytest.mark.parametrize(
    ("parts", "most"),
    [
        ([queue("q", 4)], 4),
        ([queue("q", 4), queue("other", 4)], 4),
        ([queue("q", 4, "c"), queue("other", 3, "c")], 7),
        ([queue("q", quota(4, borrow=1), "c"), queue("other", 3, "c")], 5),
        ([queue("q", 4, "c"), queue("other", quota(3, lend=2), "c")], 6),
        ([queue("q", quota(4, lend=0), "c"), queue("other", 3, "c")], 7),
        ([queue("q", 0, "c"), cohort("c", 5)], 5),
        ([queue("q", 1, "a"), cohort("a", 1, "root"), cohort("b", 2, "root")], 4),
        ([queue("q", 1, "a"), cohort("a", quota(0, borrow=2), "r"), queue("far", 9, "r")], 3),
        ([queue("q", 1, "r"), cohort("b", quota(0, lend=2), "r"), queue("far", 9, "b")], 3),
        ([queue("q", 1, "c"), queue("other", {"rare": 9}, "c")], 1),
    ],
)
def test_how_much_a_queue_can_have(parts, most):
    env = SchedulerHarness(*parts).submit("too-large", "q", most + 1)
    assert env.reason("too-large").code is WaitCode.TOO_LARGE
    for n in range(most + 1):
        env.submit(f"job{n}", "q", 1)
    assert len(env.running) == most
    assert env.reason(f"job{most}").code is WaitCode.QUOTA


def test_priority_goes_before_age():
    env = SchedulerHarness(queue("q", 1)).submit("running", "q", 1)
    env.submit("old", "q", 1).submit("new", "q", 1).submit("urgent", "q", 1, priority=1)
    assert env.finish("running").running == {"urgent"}
    assert env.finish("urgent").running == {"old"}


def test_a_queue_is_served_from_its_own_quota_before_it_lends_any():
    env = SchedulerHarness(queue("owner", 3, "c"), queue("borrower", 0, "c")).submit(
        "big", "owner", 3
    )
    for n in range(3):
        env.submit(f"borrower{n}", "borrower", 1, priority=9).submit(f"owner{n}", "owner", 1)
    assert env.finish("big").running == {"owner0", "owner1", "owner2"}


@pytest.mark.parametrize("strict", [False, True])
def test_the_head_wants_a_full_gpu_model_and_those_behind_it_an_idle_one(strict):
    def on(model):
        return role(1, constraints=Constraints((Selector.of({"model": model}),)))

    flavors = [Flavor(model, {"model": model}) for model in ("full", "idle")]
    env = SchedulerHarness(queue("q", {"full": 1, "idle": 1}, strict=strict), *flavors)
    env.submit("hog", "q", on("full")).submit("head", "q", on("full"))

    env.submit("behind", "q", on("idle"))

    assert env.reason("head").text.endswith("needs 1 gpu of flavor full")
    assert ("behind" in env.running) is not strict
    if strict:
        assert env.reason("behind").code is WaitCode.TURN
        assert "behind" in env.finish("head").running


def test_a_strict_head_keeps_borrowers_off_the_quota_that_it_is_waiting_for():
    env = SchedulerHarness(queue("strict", 4, "c", strict=True), queue("other", 0, "c"))
    env.submit("first", "other", 2).submit("head", "strict", 4).submit("second", "other", 2)
    assert env.running == {"first"}
    assert "kept for the first job of ClusterQueue strict" in env.reason("second").text
    assert "kept" not in env.submit("third", "other", 3).reason("third").text
    assert env.finish("head").running == {"first", "second"}


@pytest.mark.parametrize(
    ("fungibility", "flavor", "evicted"),
    [
        (Fungibility(), "borrowed", set()),
        (Fungibility(settle_for_borrowing=False), "borrowed", set()),
        (Fungibility(settle_for_preemption=True), "occupied", {"low"}),
        (Fungibility(False, False, rather_preempt_than_borrow=True), "occupied", {"low"}),
    ],
)
def test_fungibility(fungibility, flavor, evicted):
    policies = {
        "fungibility": fungibility,
        "preemption": Preemption(PreemptionPolicy.LOWER_PRIORITY),
    }
    env = SchedulerHarness(
        queue("q", {"occupied": 1, "borrowed": 0}, "c", **policies), cohort("c", {"borrowed": 1})
    )
    env.submit("low", "q", 1).submit("high", "q", 1, priority=1)
    assert env.evicted == evicted
    assert env.release().assigned("high") == [(flavor, 1)]


@pytest.mark.parametrize(("stops", "flavor"), [(True, "borrowed"), (False, "own")])
def test_looking_past_a_flavor_that_would_be_borrowed(stops, flavor):
    ours = queue("q", {"borrowed": 0, "own": 1}, "c", fungibility=Fungibility(stops))
    env = SchedulerHarness(ours, cohort("c", {"borrowed": 1})).submit("job", "q", 1)
    assert env.assigned("job") == [(flavor, 1)]


@pytest.mark.parametrize(
    ("constraints", "flavor"),
    [
        (Constraints(), "steady"),
        (Constraints(tolerations=(Toleration("spot"),)), "spot"),
        (Constraints((Selector.of({"pool": "big"}),)), "big"),
        (Constraints((Selector.of({"zone": "a"}),)), "steady"),
        (Constraints((Selector.of({"pool": "none"}), Selector.of({"pool": "big"}))), "big"),
        (Constraints((Selector.of({"pool": "spot"}),)), None),
    ],
)
def test_taints_and_selectors(constraints, flavor):
    env = SchedulerHarness(
        queue("q", {"spot": 1, "steady": 1, "big": 1}),
        Flavor("spot", {"pool": "spot"}, (Taint("spot"),)),
        Flavor("steady", {"pool": "steady"}, (Taint("soft", effect="PreferNoSchedule"),)),
        Flavor("big", {"pool": "big"}, (Taint("big"),), (Toleration("big"),)),
    ).submit("job", "q", role(1, constraints=constraints))
    if flavor:
        assert env.assigned("job") == [(flavor, 1)]
    else:
        assert env.reason("job").code is WaitCode.NO_FLAVOR
        assert "flavor spot has the taint spot:NoSchedule" in env.reason("job").text


def test_flavors_of_two_groups_must_be_on_the_same_nodes():
    by_resource = {"east": {"cpu": 1}, "west-gpu": {"gpu": 1}, "east-gpu": {"gpu": 1}}
    groups = (ResourceGroup(("cpu",), ("east",)), ResourceGroup(("gpu",), ("west-gpu", "east-gpu")))
    flavors = [Flavor(name, {"zone": name[:4]}) for name in by_resource]
    env = SchedulerHarness(replace(queue("q", by_resource), groups=groups), *flavors)
    assert env.submit("job", "q", {"cpu": 1, "gpu": 1}).assigned("job") == [("east+east-gpu", 1)]


def test_a_later_role_sees_what_an_earlier_one_took():
    env = SchedulerHarness(queue("q", {"a": 3, "b": 3})).submit(
        "job", "q", role(2), role(1, 2, "workers")
    )
    assert env.assigned("job") == [("a", 1), ("b", 2)]


@pytest.mark.parametrize(("room", "count"), [(12, 10), (9, 9), (5, 5), (4, 4), (3, None)])
def test_partial_admission(room, count):
    env = SchedulerHarness(queue("q", room)).submit("job", "q", role(1, 10, min_count=4))
    if count:
        assert env.assigned("job") == [("any", count)]
    else:
        assert "needs 4 gpu of flavor any, and can have 3 at most" in env.reason("job").text


@pytest.mark.parametrize(
    ("local_queue", "requests", "wait", "text"),
    [
        ("reserch", 1, WaitCode.NO_QUEUE, "did you mean 'research'?"),
        ("zzz", 1, WaitCode.NO_QUEUE, "create it"),
        ("research", {"tpu": 1}, WaitCode.TOO_LARGE, "no quota for tpu"),
        ("closed", 1, WaitCode.WRONG_NAMESPACE, "excludes namespace ns"),
        ("looped", 1, WaitCode.QUEUE_INACTIVE, "a -> a"),
    ],
)
def test_reasons(local_queue, requests, wait, text):
    parts = [queue("research", 1), queue("closed", 1, namespaces=None), queue("looped", 1, "a")]
    env = SchedulerHarness(*parts, cohort("a", parent="a")).submit("job", local_queue, requests)
    reason = env.reason("job")
    assert reason.code is wait
    assert text in reason.text


def test_a_backlog_is_not_told_its_reason_again_at_every_admission():
    env = SchedulerHarness(queue("q", 1))
    for n in range(50):
        env.submit(f"job{n}", "q", 1)
    assert len(env.scheduler.take_reason_changes()) == 49
    assert env.finish("job0").running == {"job1"}
    assert env.scheduler.take_reason_changes() == []


def test_an_assumed_admission_stays_while_its_write_may_be_on_the_way():
    env = SchedulerHarness(queue("q", 1))
    env.enqueue("first", "q", 1)
    env.enqueue("second", "q", 1)
    assert env.scheduler.schedule(0) == ["first"]
    deleted = replace(env.infos["first"], owner=Owner.DELETED)

    env.scheduler.refresh(deleted)
    assert env.scheduler.schedule(0) == []

    env.write(deleted, finished=True)
    assert env.scheduler.schedule(0) == ["second"]


def test_a_gang_is_not_too_large_because_a_busy_flavor_was_the_wrong_choice():
    env = SchedulerHarness(queue("q", {"a": 16, "b": 10})).submit("x", "q", 16).submit("y", "q", 10)
    env.submit("mixed", "q", role(4, name="small"), role(16, name="large"))
    assert env.reason("mixed").code is WaitCode.QUOTA
