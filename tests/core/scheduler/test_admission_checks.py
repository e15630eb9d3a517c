"""Admission in two phases: quota first, and nodes once the checks are ready."""

import pytest
from msgspec.structs import replace

from muster.core.model.admission import Admission, EvictionReason
from muster.core.model.checks import CONSUMES, Answer, Answers, Check, CheckState, PodUpdate
from muster.core.model.gang import PodControl
from muster.core.model.node_pools import NodePool
from muster.core.model.queues import Flavor, Preemption, PreemptionPolicy, StopPolicy, Timing
from muster.core.model.resources import ONE
from muster.core.model.wait_reason import WaitCode
from muster.core.scheduler.assumed import PREEMPTION_TIMEOUT
from muster.core.workload import actions, checks
from muster.core.workload.info import StartEstimate, WorkloadInfo
from muster.core.workload.next_action import next_action
from muster.core.workload.observed import Drift, JobInfo, Observed, RunState, Timeouts
from tests.core.harness import Cluster, queue, queue_config, role
from tests.core.racks import Racks, pods

CHECK = Check("approval", "example.com/approver", timeout=3600)
BY_PRIORITY = Preemption(PreemptionPolicy.LOWER_PRIORITY)


class Checked(Cluster):
    def __init__(self, *gpus, quota=8, checks=(CHECK,), **policies):
        super().__init__(*gpus, parts=[queue("q", quota, checks=checks, **policies)])
        self.now = 100.0

    def apply(self, uid):
        info, assumed = self.infos[uid], self.scheduler.assumed_admission(uid)
        if assumed and assumed.awaits_checks:
            self.write(info, reserved_quota=assumed, checks=Answers((Answer(CHECK.name),)))
        elif assumed:
            answers = replace(info.checks, counts=info.checks.counts or info.gang.counts)
            self.write(
                info, reserved_quota=None, admission=assumed, admitted_at=self.now, checks=answers
            )
        elif info.reserved_quota and (eviction := self.scheduler.eviction(uid)):
            self.evictions.append((uid, eviction.reason))
            self.write(info, reserved_quota=None)
        else:
            super().apply(uid)

    def approve(self, *names, **update):
        updates = {"main": PodUpdate(**update)} if update else {}
        for name in names:
            ready = Answers((Answer(CHECK.name, CheckState.READY),), updates)
            self.write(self.infos[name], checks=ready)
        return self.schedule()

    @property
    def holding(self):
        return {uid for uid, info in self.infos.items() if info.reserved_quota}

    @property
    def charged(self):
        return sum(self.scheduler.cache.tree.queues["q"].used.values()) // ONE


def test_quota_is_held_with_no_nodes_and_the_nodes_follow_the_checks():
    cluster = Checked().submit("a", 8).submit("b", 8)
    assert (cluster.holding, cluster.reason("b").code) == ({"a"}, WaitCode.QUOTA)
    cluster.node("other", 8).node("bought", 8, {"order": "1"}).schedule()
    assert not cluster.running
    assert cluster.approve("a", node_labels={"order": "1"}).nodes_of("a") == {"bought": 1}
    assert cluster.charged == 8


def test_only_the_flavors_that_have_a_check_wait_for_it():
    cluster = Checked(
        8, quota={"own": 4, "cloud": 4}, checks=(Check("c", flavors=frozenset({"cloud"})),)
    )
    cluster.submit("a", 4).submit("b", 4).submit("free", {})
    assert (cluster.running, cluster.holding) == ({"a"}, {"b", "free"})


def test_a_gang_that_holds_quota_alone_is_the_first_victim():
    cluster = Checked(8, preemption=BY_PRIORITY, timing=Timing(min_run_time=60))
    cluster.submit("runs", 4).approve("runs").submit("holds", 4, priority=1)
    cluster.submit("urgent", 4, priority=2)
    assert cluster.evictions == [("holds", EvictionReason.PRIORITY)]
    assert cluster.holding == {"urgent"}


def test_it_preempts_for_nodes_and_keeps_its_quota_if_the_victim_never_leaves():
    cluster = Checked(4, preemption=BY_PRIORITY).submit("low", 4).approve("low").bind("low")
    cluster.submit("high", 4, priority=1)
    assert not cluster.evicted
    assert cluster.approve("high").evicted == {"low"}
    cluster.approve("high")  # any write of its Workload
    assert cluster.reason("high").code is WaitCode.PREEMPTING
    cluster.now += PREEMPTION_TIMEOUT
    assert cluster.schedule().charged == 8
    assert cluster.end_pods(job="low").release().running == {"high"}


def test_it_passes_the_head_of_a_strict_queue_that_waits_for_its_quota():
    cluster = Checked(8, strict=True).submit("first", 8).submit("urgent", 8, priority=1)
    assert cluster.approve("first").running == {"first"}


def test_nodes_are_reserved_for_it_and_its_quota_counts_once():
    cluster = Checked(4, quota=7, timing=Timing(reserve_after=0))
    cluster.submit("old", 2, run_time=100).approve("old").submit("wide", 4).approve("wide")
    assert cluster.scheduler.planner.reservations.of("wide")
    assert cluster.submit("small", 1).holding == {"wide", "small"}
    assert cluster.approve("small").reason("small").code is WaitCode.RESERVED
    assert cluster.finish("old").running == {"wide"}


def test_the_nodes_that_a_check_has_brought_go_to_its_gang_first():
    cluster = Checked().submit("early", 4).submit("paid", 4).approve("early")
    assert cluster.node("new", 4).approve("paid", annotations={"a": "b"}).running == {"paid"}


def test_further_pods_get_the_same_update():
    cluster = Checked().node("other", 8).node("a", 1, {"order": "1"})
    cluster.submit("job", role(1, 2, min_count=1), control=PodControl.MANAGED)
    cluster.approve("job", node_labels={"order": "1"}).node("b", 1, {"order": "1"}).schedule()
    assert cluster.nodes_of("job") == {"a": 1, "b": 1}
    assert cluster.infos["job"].admission.updates["main"].node_labels == {"order": "1"}


def resized(cluster, *roles):
    info = cluster.infos["job"]
    cluster.write(info, gang=replace(info.gang, roles=roles))
    return cluster.schedule().infos["job"]


def test_it_grows_only_as_far_as_its_checks_have_passed():
    cluster = Checked(8).submit("job", role(1, 1), control=PodControl.MANAGED).approve("job")
    info = resized(cluster, role(1, 4, min_count=1))
    job = JobInfo(RunState.RUNNING, info.gang.counts)
    assert (cluster.charged, decide(info, 100, job)) == (1, actions.CheckGrowth((CHECK.name,)))
    assert isinstance(decide(replace(info, is_stripped=True), 100, job), actions.Wait)
    for state, charged in ((CheckState.PENDING, 1), (CheckState.READY, 4)):
        cluster.write(info, checks=Answers((Answer(CHECK.name, state),), counts={"main": 4}))
        assert cluster.schedule().charged == charged
        assert isinstance(decide(cluster.infos["job"], 100, job), actions.Wait)
    info = cluster.infos["job"]
    larger = replace(info, gang=replace(info.gang, roles=(role(1, 5),)))
    assert "more pods than" in decide(larger, 100, job).eviction.detail


def test_a_check_that_only_buys_nodes_does_not_limit_growth():
    cluster = Checked(8, checks=(replace(CHECK, covers_growth=False),))
    cluster.submit("job", role(1, 1), control=PodControl.MANAGED).approve("job")
    resized(cluster, role(1, 4, min_count=1))
    assert cluster.charged == 4


@pytest.mark.parametrize(
    ("quota", "charged"), [({"own": 1, "cloud": 4}, 1), ({"cloud": 0, "own": 2}, 2)]
)
def test_a_new_role_keeps_off_a_flavor_whose_check_the_gang_has_not_passed(quota, charged):
    cluster = Checked(8, quota=quota, checks=(replace(CHECK, flavors=frozenset({"cloud"})),))
    cluster.submit("job", role(1, 1), control=PodControl.MANAGED)
    info = resized(cluster, role(1, 1), replace(role(1, 1, min_count=0), name="new"))
    assert (info.admission.flavors, cluster.charged) == ({"own"}, charged)


def test_a_gang_whose_plan_was_erased_does_not_start_outside_its_domain():
    info = Racks(a=2).submit("job", pods(2)).infos["job"]
    erased = replace(info.admission.quota_alone(), awaits_checks=False)
    info = replace(info, checks=holder(CheckState.READY).checks, is_stripped=True)
    job = JobInfo(RunState.SUSPENDED, info.gang.counts)
    assert isinstance(decide(info, job=job), actions.Start)
    assert "erased" in decide(replace(info, admission=erased), job=job).eviction.detail


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ([queue("q", 8, stop=StopPolicy.HOLD)], EvictionReason.QUEUE_STOPPED),
        ([queue("q", {"new": 0})], EvictionReason.CHANGED),
        ([], EvictionReason.CHANGED),
        ([queue("q", 8), Flavor("any", {"order": "2"})], EvictionReason.REJECTED),
    ],
)
def test_an_edit_of_the_queues_can_take_its_quota(parts, reason):
    cluster = Checked().submit("a", 8).approve("a", node_labels={"order": "1"})
    cluster.configure(queue_config(*parts))
    assert cluster.schedule().evictions[0] == ("a", reason)


GANG = Checked().submit("a", 8).infos["a"].gang
QUOTA = Admission("q", (), awaits_checks=True)
JOB = JobInfo(RunState.SUSPENDED, GANG.counts)


def holder(state=CheckState.PENDING, since=0, timeouts=0, retry_after=None, **fields):
    answers = Answers((Answer(CHECK.name, state, since, "", retry_after),), timeouts=timeouts)
    return WorkloadInfo(GANG, **{"reserved_quota": QUOTA, "checks": answers} | fields)


def decide(info, now=0, job=JOB, **observed):
    return next_action(Observed(info, job, checks=(CHECK,), **observed), Timeouts(), now)


@pytest.mark.parametrize(
    ("info", "due", "reason"),
    [
        (holder(), 3600, EvictionReason.CHECK_TIMEOUT),
        (holder(since=3000), 3600, EvictionReason.CHECK_TIMEOUT),
        (holder(CheckState.READY, 100), 1000, EvictionReason.NO_ROOM),
        (holder(CheckState.READY, 10**6), 4500, EvictionReason.NO_ROOM),
        (holder(CheckState.READY, timeouts=2), 3600, EvictionReason.NO_ROOM),
        (
            holder(CheckState.READY, start_estimate=StartEstimate(reserved=True)),
            3600,
            EvictionReason.NO_ROOM,
        ),
    ],
)
def test_every_wait_has_a_deadline_and_then_a_backoff(info, due, reason):
    assert checks.wait(Observed(info, checks=(CHECK,)), info, Timeouts())[1] == due
    assert decide(info, due).eviction.reason is reason
    evicted = replace(info, evicted=reason, checks=replace(info.checks, timeouts=3))
    assert decide(evicted, due) == actions.Release(time_used=0, not_before=due + 240)


def test_a_retry_keeps_a_job_without_quota_out_of_line_for_a_while():
    info = holder(CheckState.RETRY, retry_after=30, reserved_quota=None)
    assert not info.is_queued
    assert decide(info, 29).reason.code is WaitCode.BACKOFF
    assert decide(info, 30) == actions.RetryChecks()


def test_an_edit_is_checked_anew():
    edited = replace(JOB, drift=Drift.SHAPE)
    action = decide(holder(CheckState.READY), job=edited, assumed_admission=Admission("q", ()))
    assert action.eviction.reason is EvictionReason.CHANGED


@pytest.mark.parametrize("has_pool", [False, True])
def test_a_gang_whose_nodes_were_requested_neither_preempts_nor_asks_again(has_pool):
    cluster = Checked(8, quota=16, preemption=BY_PRIORITY).submit("low", 8).approve("low")
    cluster.set_pools(*[NodePool("ca", "gpus")] * has_pool)
    cluster.submit("high", 8, priority=1).approve("high", annotations={CONSUMES: "request"})
    assert (cluster.running, cluster.holding) == ({"low"}, {"high"})
    assert cluster.node("new", 8).schedule().nodes_of("high") == {"new": 1}


def test_a_job_that_a_check_has_placed_elsewhere_never_starts_here():
    admitted = Checked(8).submit("a", 8).approve("a").infos["a"]
    observed = Observed(admitted, JOB, checks=(replace(CHECK, elsewhere=True),))
    assert isinstance(decide(admitted), actions.Start)
    assert "another cluster" in next_action(observed, Timeouts(), 0).eviction.detail


def test_a_role_that_the_request_leaves_out_asks_for_its_node_once_the_others_have_theirs():
    cluster = Checked(quota=16).set_pools(NodePool("ca", "gpus"))
    cluster.submit("a", 8, role(1, name="launcher")).approve("a", annotations={CONSUMES: "request"})
    assert cluster.holding == {"a"}
    assert cluster.node("new", 8).schedule().infos["a"].admission.awaits_nodes
