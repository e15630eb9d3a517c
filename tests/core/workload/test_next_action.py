"""The next action for a job, in each state that it can be found in."""

import random

import pytest
from msgspec.structs import replace

from muster.core import reasons
from muster.core.model.admission import Admission, Assignment, Eviction, EvictionReason
from muster.core.model.gang import Gang, PodControl
from muster.core.model.queues import Queue
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.workload import actions, observed
from muster.core.workload.info import Outcome, Owner, Readiness, WorkloadInfo
from muster.core.workload.next_action import next_action
from muster.core.workload.observed import Drift, DuePods, JobInfo, PodSummary, RunState, Timeouts
from muster.core.workload.pod_control import rules_for
from tests.core.harness import role

NOW = 1000.0
TIMEOUTS = Timeouts(
    to_start=100, to_recover=50, first_backoff=10, longest_backoff=25, max_requeues=3
)
ADMISSION = Admission("q", (Assignment("main", 4, {}, Resources()),))
WAITING = WorkloadInfo(Gang("uid", "ns", "job", "q", (role(1, 4),)))
ADMITTED = replace(WAITING, admission=ADMISSION, admitted_at=NOW - 10)
READY = replace(ADMITTED, readiness=Readiness.READY)
RECOVERING = replace(ADMITTED, readiness=Readiness.RECOVERING, readiness_since=NOW - 5)
EVICTED = replace(ADMITTED, evicted=EvictionReason.PRIORITY, evicted_at=NOW - 1)
REFUSED = replace(EVICTED, evicted=EvictionReason.REFUSED)
ELASTIC = replace(READY, gang=replace(READY.gang, control=PodControl.MANAGED))
SMALLER = Admission("q", (Assignment("main", 2, {}, Resources()),))
SUSPENDED, RUNNING, STOPPING, STOPPED = (JobInfo(run_state, {"main": 4}) for run_state in RunState)
HEALTHY = replace(RUNNING, ready=True)
DONE = replace(RUNNING, outcome=Outcome.SUCCEEDED)
SPARING = replace(DONE, leaves_pods=True)
SHORT = WaitReason(WaitCode.RESOURCE_QUOTA, "ResourceQuota compute is short by 1 pods")
INACTIVE = WaitReason(WaitCode.QUEUE_INACTIVE, "its flavor does not exist")
STILL_INACTIVE = WaitReason(WaitCode.QUEUE_INACTIVE, "its check does not exist")
TURN, OTHER_TURN = reasons.turn(Queue("q")), reasons.turn(Queue("other"))


def seen(info, job=None, live=0, **facts):
    pods = live if isinstance(live, PodSummary) else PodSummary({"main": live})
    return observed.Observed(info, job, pods, **facts)


def evict(reason):
    return actions.Evict(Eviction(reason))


AWAITING = replace(ADMITTED, admission=replace(ADMISSION, awaits_nodes=True), time_limit=5)
NO_NODES = Eviction(EvictionReason.NO_NEW_NODES)
BEHIND_A_GATE = replace(READY, gang=replace(READY.gang, control=PodControl.GATED))
SHRUNK = replace(BEHIND_A_GATE, gang=replace(BEHIND_A_GATE.gang, roles=(role(1, 2),)))
IN_STEPS = replace(RUNNING, creating_since=NOW - 9, due=DuePods(2, 1))
GROWS = replace(HEALTHY, most_pods=9)
HAS_A_HEAD = replace(HEALTHY, independent_pods=True, vital_roles=frozenset({"head"}))
ON_A_LOST_NODE = PodSummary({"main": 4}, lost=frozenset({"n"}), lost_roles=frozenset({"main"}))
LONG_EVICTED = replace(BEHIND_A_GATE, evicted=EvictionReason.RECLAIM, evicted_at=NOW - 60)
STAYING = PodSummary({"main": 4}, any_staying=True, any_ungated_staying=True)
LEFT_GATED = PodSummary({"main": 4}, any_staying=True, gated=4)
OF_PODS = replace(READY, gang=replace(READY.gang, control=PodControl.COMPOSED))

CASES = {
    "made of pods, and done, with the next group's first pod at the gate": (
        seen(OF_PODS, SPARING, PodSummary({"main": 1}, gated=1)),
        actions.Finish(Outcome.SUCCEEDED),
    ),
    "elastic, and grown": (
        seen(BEHIND_A_GATE, replace(GROWS, needs={"main": 6}), 4),
        actions.SetCounts({"main": 6}),
    ),
    "elastic, with more pods than its spec shows": (
        seen(BEHIND_A_GATE, GROWS, 5),
        actions.SetCounts({"main": 5}),
    ),
    "elastic, and grown past the limits": (
        seen(BEHIND_A_GATE, replace(GROWS, needs={"main": 10}), 4),
        actions.Wait(),
    ),
    "elastic, and shrunk as far as its pods have gone": (
        seen(BEHIND_A_GATE, replace(GROWS, needs={"main": 1}), 3),
        actions.SetCounts({"main": 3}),
    ),
    "elastic, and grown again": (seen(SHRUNK, GROWS, 2), actions.Admit(SMALLER)),
    "has lost a worker": (seen(BEHIND_A_GATE, HAS_A_HEAD, ON_A_LOST_NODE), actions.Wait()),
    "has lost its head": (
        seen(BEHIND_A_GATE, HAS_A_HEAD, replace(ON_A_LOST_NODE, lost_roles=frozenset({"head"}))),
        actions.Evict(Eviction(EvictionReason.NODE_LOST, detail="n")),
    ),
    "waits for new nodes beyond its time limit": (
        seen(AWAITING, RUNNING, 4, scale_up_deadline=(NOW + 5, NO_NODES)),
        actions.Wait(NOW + 5),
    ),
    "has waited for new nodes in vain": (
        seen(AWAITING, RUNNING, 4, scale_up_deadline=(NOW, NO_NODES)),
        actions.Evict(NO_NODES),
    ),
    "has got its new nodes": (
        seen(AWAITING, RUNNING, 4, assumed_admission=ADMISSION),
        actions.Admit(ADMISSION),
    ),
    "got no new nodes, which costs no time and no backoff": (
        seen(replace(AWAITING, evicted=NO_NODES.reason, evicted_at=NOW), STOPPED),
        actions.Release(0),
    ),
    "new": (seen(None, SUSPENDED), actions.CreateWorkload()),
    "new and already running": (seen(None, RUNNING), actions.Stop()),
    "not ours": (seen(None, replace(RUNNING, queued=False)), actions.Wait()),
    "finished before we saw it": (seen(None, DONE), actions.Wait()),
    "assumed": (seen(WAITING, SUSPENDED, assumed_admission=ADMISSION), actions.Admit(ADMISSION)),
    "assumed, for what it no longer asks": (
        seen(WAITING, replace(SUSPENDED, drift=Drift.SHAPE), assumed_admission=ADMISSION),
        actions.UpdateSpec(),
    ),
    "told why": (seen(WAITING, SUSPENDED, reason=TURN), actions.SetWaitReason(TURN)),
    "told already": (seen(replace(WAITING, reason=TURN), SUSPENDED, reason=TURN), actions.Wait()),
    "told much the same just now": (
        seen(replace(WAITING, reason=TURN, explained_at=NOW), SUSPENDED, reason=OTHER_TURN),
        actions.Wait(NOW + 30),
    ),
    "told of the next thing to mend": (
        seen(replace(WAITING, reason=INACTIVE, explained_at=NOW), SUSPENDED, reason=STILL_INACTIVE),
        actions.Wait(NOW + 2),
    ),
    "backing off": (seen(replace(WAITING, not_before=NOW + 5), SUSPENDED), actions.Wait(NOW + 5)),
    "backed off": (seen(replace(WAITING, not_before=NOW), SUSPENDED), actions.Requeue()),
    "admitted": (seen(ADMITTED, SUSPENDED), actions.Start(ADMISSION)),
    "admitted with old pods about": (seen(ADMITTED, SUSPENDED, 1), actions.Wait(NOW + 90)),
    "admitted with old traces": (seen(ADMITTED, STOPPED), actions.Reset()),
    "preempted before it started": (
        seen(ADMITTED, SUSPENDED, eviction=Eviction(EvictionReason.RECLAIM)),
        evict(EvictionReason.RECLAIM),
    ),
    "became ready": (seen(ADMITTED, HEALTHY, 4), actions.SetPodsReady(Readiness.READY)),
    "healthy": (seen(READY, HEALTHY, 4), actions.Wait()),
    "lost a pod": (seen(READY, RUNNING, 3), actions.SetPodsReady(Readiness.RECOVERING)),
    "has no pod left, and a ResourceQuota allows none": (
        seen(RECOVERING, RUNNING, create_refusal=SHORT),
        actions.Evict(Eviction(EvictionReason.REFUSED, detail=SHORT.text)),
    ),
    "has pods left, and a ResourceQuota allows no more": (
        seen(RECOVERING, RUNNING, 3, create_refusal=SHORT),
        actions.Wait(NOW + 45),
    ),
    "lacks a pod of its first step, and a ResourceQuota allows none": (
        seen(ADMITTED, IN_STEPS, PodSummary({"main": 1}, gated=1), create_refusal=SHORT),
        actions.Evict(Eviction(EvictionReason.REFUSED, detail=SHORT.text)),
    ),
    "lacks only the pods of a later step": (
        seen(ADMITTED, IN_STEPS, PodSummary({"main": 2}, gated=2), create_refusal=SHORT),
        actions.Wait(NOW + 90),
    ),
    "has just come to its next step": (
        seen(ADMITTED, replace(IN_STEPS, due=DuePods(4, 2)), 2, create_refusal=SHORT),
        actions.Wait(NOW + 90),
    ),
    "has no pods for the moment of a restart": (
        seen(ADMITTED, replace(IN_STEPS, creating_since=1), PodSummary(last_gone=NOW)),
        actions.Wait(NOW + 90),
    ),
    "has lost a template before it started": (
        seen(replace(ADMITTED, missing_claim="no template"), RUNNING),
        actions.Evict(Eviction(EvictionReason.REFUSED, detail="no template")),
    ),
    "has lost a template, and runs": (
        seen(replace(READY, missing_claim="no template"), HEALTHY, 4),
        actions.Wait(),
    ),
    "slow to start": (
        seen(replace(ADMITTED, admitted_at=NOW - 100), RUNNING),
        evict(EvictionReason.NOT_READY),
    ),
    "slow once too often": (
        seen(replace(ADMITTED, admitted_at=0, timeouts=3), RUNNING),
        actions.Deactivate(),
    ),
    "ready at the last moment": (
        seen(replace(ADMITTED, admitted_at=0), HEALTHY, 4),
        actions.SetPodsReady(Readiness.READY),
    ),
    "has time left": (
        seen(replace(READY, time_limit=60, time_used=30), HEALTHY, 4),
        actions.Wait(NOW + 20),
    ),
    "out of time": (seen(replace(READY, time_limit=10), HEALTHY, 4), actions.Deactivate()),
    "held for time": (
        seen(replace(READY, time_limit=10, active=False), HEALTHY),
        evict(EvictionReason.OUT_OF_TIME),
    ),
    "held by hand": (seen(replace(READY, active=False), HEALTHY), evict(EvictionReason.HELD)),
    "grew": (seen(READY, replace(HEALTHY, needs={"main": 5})), evict(EvictionReason.CHANGED)),
    "shrank": (seen(READY, replace(HEALTHY, needs={"main": 2}), 2), actions.Resize({"main": 2})),
    "shrinking": (seen(READY, replace(HEALTHY, needs={"main": 2}), 3), actions.Wait()),
    "scaled to nothing": (
        seen(READY, replace(HEALTHY, needs={"main": 0})),
        actions.Resize({"main": 0}),
    ),
    "invalid, so its Workload has no roles": (
        seen(
            replace(WAITING, gang=replace(WAITING.gang, roles=()), invalid_reason=TURN), SUSPENDED
        ),
        actions.SetWaitReason(TURN),
    ),
    "refused once": (seen(REFUSED, SUSPENDED), actions.Release(9, 0, None, 1)),
    "refused again": (
        seen(replace(REFUSED, withdrawals=2), SUSPENDED),
        actions.Release(9, 0, NOW + 2, 3),
    ),
    "larger than it was charged, again": (
        seen(replace(REFUSED, evicted=EvictionReason.CHANGED, withdrawals=2), SUSPENDED),
        actions.Release(9, 0, NOW + 2, 3),
    ),
    "refused again, having preempted": (
        seen(
            replace(REFUSED, withdrawals=1, admission=replace(ADMISSION, preempted=True)), SUSPENDED
        ),
        actions.Release(9, 1, NOW + 10, 2),
    ),
    "refused for ten minutes": (
        seen(replace(REFUSED, withdrawals=15), SUSPENDED),
        actions.Release(9, 0, NOW + 60, 16),
    ),
    "refused for longer": (
        seen(replace(REFUSED, withdrawals=16), SUSPENDED),
        actions.Release(9, 1, NOW + 10, 17),
    ),
    "refused once too often": (
        seen(
            replace(ADMITTED, withdrawals=1, timeouts=3, admitted_at=NOW - 60),
            replace(RUNNING, eviction_request=Eviction(EvictionReason.REFUSED)),
        ),
        actions.Deactivate(),
    ),
    "evicted": (seen(EVICTED, RUNNING, 4), actions.Stop()),
    "evicted, pods ending": (seen(EVICTED, STOPPED, 1), actions.Wait()),
    "evicted, pods not yet deleted": (seen(EVICTED, STOPPING, STAYING), actions.Wait(NOW + 59)),
    "evicted, pods never deleted": (seen(LONG_EVICTED, STOPPING, STAYING), actions.DeletePods()),
    "evicted, pods replaced while others end": (
        seen(LONG_EVICTED, STOPPING, replace(LEFT_GATED, gated=2)),
        actions.Wait(),
    ),
    "evicted, gated pods left": (seen(LONG_EVICTED, STOPPED, LEFT_GATED), actions.DeletePods()),
    "ended, with a pod left whose room is wanted": (
        seen(BEHIND_A_GATE, DONE, STAYING, eviction=Eviction(EvictionReason.RECLAIM)),
        actions.DeletePods(),
    ),
    "evicted, controller not done": (seen(EVICTED, STOPPING), actions.Wait(NOW + 59)),
    "evicted, controller never done": (
        seen(replace(EVICTED, admitted_at=NOW - 70, evicted_at=NOW - 61), STOPPING),
        actions.Release(9),
    ),
    "evicted, pods gone": (seen(EVICTED, STOPPED), actions.Release(9)),
    "backoff is capped": (
        seen(replace(EVICTED, evicted=EvictionReason.NOT_READY, timeouts=2), SUSPENDED),
        actions.Release(9, 3, NOW + 25),
    ),
    "evicted, someone else's": (seen(replace(EVICTED, owner=Owner.FOREIGN)), actions.Wait()),
    "evicted, nobody's": (seen(replace(EVICTED, owner=Owner.NONE)), actions.Wait(NOW + 59)),
    "ended while evicted": (seen(EVICTED, DONE), actions.Finish(Outcome.SUCCEEDED)),
    "ended, pods ending": (seen(READY, DONE, 1), actions.Wait()),
    "ended, some pods left for good": (seen(ELASTIC, SPARING, 1), actions.Resize({"main": 1})),
    "ended before it had grown": (
        seen(replace(ELASTIC, admission=SMALLER), SPARING, 2),
        actions.Resize({"main": 2}),
    ),
    "ended, all pods left for good": (seen(ELASTIC, SPARING, 4), actions.Wait()),
    "ended, pods left for good and wanted back": (
        seen(replace(ELASTIC, active=False), SPARING, 1),
        actions.Stop(),
    ),
    "finished": (seen(replace(READY, finished=True), DONE), actions.RemoveFinalizer()),
    "finished, for the record": (
        seen(replace(READY, finished=True, has_finalizer=False), DONE),
        actions.Wait(),
    ),
    "finished by mistake": (
        seen(replace(READY, finished=True, has_finalizer=False), HEALTHY),
        actions.DeleteWorkload(),
    ),
    "orphan with pods": (
        seen(replace(READY, owner=Owner.ORPHANED), None, 4),
        actions.SetWaitReason(reasons.orphaned()),
    ),
    "orphan with some of its pods": (
        seen(replace(READY, owner=Owner.ORPHANED), None, 1),
        actions.Resize({"main": 1}),
    ),
    "orphan with pods of no known role": (
        seen(replace(READY, owner=Owner.ORPHANED), None, PodSummary({"other": 1})),
        actions.SetWaitReason(reasons.orphaned()),
    ),
    "made smaller, with its pods still there": (
        seen(ELASTIC, HEALTHY, 4, assumed_admission=SMALLER),
        actions.Wait(),
    ),
    "made smaller, with those pods gone": (
        seen(ELASTIC, HEALTHY, 2, assumed_admission=SMALLER),
        actions.Admit(SMALLER),
    ),
    "edited to another size": (
        seen(ELASTIC, replace(HEALTHY, drift=Drift.SIZE), 4),
        actions.UpdateSpec(),
    ),
    "edited after it gave a pod back": (
        seen(replace(ELASTIC, original_counts={"main": 5}), replace(HEALTHY, drift=Drift.SIZE), 4),
        actions.Resize({"main": 5}),
    ),
    "orphan without": (
        seen(replace(READY, owner=Owner.ORPHANED)),
        actions.Finish(Outcome.ABANDONED),
    ),
}


@pytest.mark.parametrize(("facts", "action"), CASES.values(), ids=CASES)
def test_next_action(facts, action):
    assert next_action(facts, TIMEOUTS, NOW) == action


@pytest.mark.parametrize("seed", range(200))
def test_evicted_with_no_pods_ends_in_release_whatever_its_readiness_does(seed):
    rng = random.Random(seed)
    info = replace(
        EVICTED,
        evicted=rng.choice(list(EvictionReason)),
        readiness=rng.choice(list(Readiness)),
    )
    run_state, pods = rng.choice(list(RunState)), rng.randint(0, 4)
    for _ in range(200):
        job = JobInfo(
            run_state, {"main": 4}, ready=rng.random() < 0.5, drift=rng.choice(list(Drift))
        )
        action = next_action(seen(info, job, pods), TIMEOUTS, NOW + rng.choice([0, 9999]))
        if isinstance(action, actions.Release):
            break
        assert action in (actions.Stop(), actions.Wait(), actions.Wait(NOW + 59))
        if action == actions.Stop():
            run_state = RunState.STOPPING
        elif rng.random() < 0.5:
            pods = max(pods - 1, 0)
        elif run_state is RunState.STOPPING:
            run_state = RunState.STOPPED
    assert isinstance(action, actions.Release)
    assert pods == 0


def test_only_a_job_that_ran_to_its_end_is_known_to_have_no_pod_that_the_watch_has_missed():
    stopped_with_a_verdict = replace(STOPPED, outcome=Outcome.SUCCEEDED)
    assert rules_for(READY).may_have_unseen_pods(stopped_with_a_verdict)
    assert not rules_for(READY).may_have_unseen_pods(DONE)
