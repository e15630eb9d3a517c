"""What a JobSet does as its pods succeed, fail and are lost."""

import random

import pytest

from muster.core.lifecycle import desired_pods
from muster.core.lifecycle.state import Ending, Phase, ReplicaId
from muster.core.model.causes import Cause
from muster.integrations.jobset import status
from tests.core.lifecycle import test_properties as properties
from tests.core.lifecycle.harness import EVICTED, JobHarness
from tests.support import manifests
from tests.support.jobsets import jobset, read, replicated

FETCH = ReplicaId("fetch", 0)
ON_FAILURE = manifests.template(restartPolicy="OnFailure")
DISRUPTION = [{"type": "DisruptionTarget"}]


class Run(JobHarness):
    def __init__(self, *jobs, **spec):
        job = read(jobset("set", *jobs, **spec))
        self.spec, self.status = job.spec, job.status
        super().__init__(job.policy())
        self.first = self.run()

    def sync(self, command=None):
        state = super().sync(command)
        self.status = status.render(self.status, self.spec, state, self.now)
        return state

    def fail(self, replica, code=1):
        """Returns the replicas that get new pods."""
        self.exit(replica, code)
        self.set(replica, exit_codes={"main": code})
        return self.run()

    def finish(self, *replicas):
        for replica in replicas:
            self.exit(replica)
        return self.run()

    def holding(self):
        return {each.type: each.reason for each in self.status.conditions if each.holds}

    def counts(self, field):
        return [getattr(each, field) for each in self.status.replicated_jobs_status]


def work(*ranks):
    return {ReplicaId("work", rank) for rank in ranks}


def one(rank):
    return ReplicaId("work", rank)


def failure_policy(*rules, most=1):
    return {"failurePolicy": {"maxRestarts": most, "rules": list(rules)}}


def after_fetch(**job):
    return replicated("fetch"), replicated("work", 2, 2, after={"fetch": "Complete"}, **job)


def pod_rules(*rules):
    return {"podFailurePolicy": {"rules": list(rules)}}


def on_codes(action, operator, *values, **fields):
    return {"action": action, "onExitCodes": {"operator": operator, "values": values, **fields}}


def test_each_jobs_pods_take_turns_and_it_needs_only_those_that_run_at_once():
    run = Run(replicated("work", 2, 2, completions=3))
    assert (run.first, run.counts("ready")) == (work(0, 1, 3, 4), [2])
    assert run.finish(one(3)) == work(5)
    assert desired_pods.needs(run.state, run.policy) == {"work": 4}
    assert run.finish(one(4), one(5)) == set()
    assert desired_pods.needs(run.state, run.policy) == {"work": 2}
    assert (run.counts("succeeded"), run.counts("active")) == ([1], [1])
    assert run.finish(one(0), one(1)) == work(2)
    run.finish(one(2))
    assert run.holding() == {"Completed": "AllJobsCompleted"}


def test_a_job_with_no_completions_gets_no_new_pod_once_one_has_succeeded():
    run = Run(replicated(pods=3, completions=None, completionMode="NonIndexed", backoffLimit=5))
    assert run.fail(one(0)) == work(0)
    run.finish(one(1))
    assert (run.fail(one(0)), run.state.ending) == (set(), None)
    run.finish(one(2))
    assert run.state.ending is Ending.COMPLETED


@pytest.mark.parametrize(
    ("policy", "not_enough", "then"),
    [
        ({"operator": "All"}, {FETCH, *work(0, 1, 2)}, one(3)),
        ({"operator": "All", "targetReplicatedJobs": ["work"]}, work(0, 1, 2), one(3)),
        ({"operator": "Any"}, work(1, 2), FETCH),
        ({"operator": "Any", "targetReplicatedJobs": ["work"]}, {FETCH, *work(1, 2)}, one(3)),
    ],
)
def test_the_success_policy_counts_whole_jobs(policy, not_enough, then):
    run = Run(replicated("fetch"), replicated("work", 2, 2), successPolicy=policy)
    run.finish(*not_enough)
    assert run.status.terminal_state == ""
    run.finish(then)
    assert run.status.terminal_state == "Completed"
    assert not any(pod.live for pod in run.pods.values())


def test_a_step_waits_for_success_and_the_job_is_running_meanwhile():
    run = Run(*after_fetch())
    assert (run.first, run.run(), run.state.phase) == ({FETCH}, set(), Phase.RUNNING)
    assert desired_pods.is_ready(run.state, run.policy)
    assert run.finish(FETCH) == work(0, 1, 2, 3)
    assert desired_pods.needs(run.state, run.policy) == {"fetch": 0, "work": 4}


@pytest.mark.parametrize("in_order", [False, True])
def test_a_step_waits_until_every_job_before_it_is_ready(in_order):
    last = replicated("last", after=None if in_order else {"work": "Ready"})
    order = {"startupPolicyOrder": "InOrder" if in_order else "AnyOrder"}
    run = Run(replicated("work", 2, completions=3), last, startupPolicy=order)
    assert ("StartupPolicyInProgress" in run.holding()) == in_order
    run.set(one(3), ready=False)
    assert run.finish(one(0)) == work(1)
    assert run.run() == set()
    run.set(one(3), ready=True)
    assert run.run() == {ReplicaId("last", 0)}
    assert list(run.holding()) == ["StartupPolicyCompleted"] * in_order


def test_each_job_has_its_own_backoff_limit():
    run = Run(replicated("work", 2, 2, backoffLimit=1))
    assert (run.fail(one(0)), run.fail(one(2)), run.state.retries) == (work(0), work(2), 0)
    run.fail(one(3))
    assert (run.holding(), run.counts("failed")) == ({"Failed": "FailedJobs"}, [1])


def test_restarts_in_place_count_for_their_job():
    run = Run(replicated("work", 2, 2, backoffLimit=3, template=ON_FAILURE))
    for rank, crashes in enumerate((1, 1, 2, 0)):
        run.set(one(rank), crashes=crashes)
    assert run.sync().ending is None
    run.set(one(3), crashes=1)
    assert run.sync().ending is Ending.FAILED


@pytest.mark.parametrize(
    ("action", "restarted", "counts", "reason"),
    [
        ("RestartJobSet", {FETCH}, (1, 1, ()), "ReachedMaxRestarts"),
        ("RestartJobSetAndIgnoreMaxRestarts", {FETCH}, (1, 0, ()), None),
        ("RestartJob", work(2, 3), (0, 0, (0, 1)), "ReachedMaxRestarts"),
        ("RestartJobAndIgnoreMaxRestarts", work(2, 3), (0, 0, (0, 0)), None),
        ("FailJobSet", set(), (0, 0, ()), "FailJobSetFailurePolicyAction"),
    ],
)
def test_the_first_rule_that_matches_decides(action, restarted, counts, reason):
    rules = (
        {"action": "FailJobSet", "targetReplicatedJobs": ["fetch"]},
        {"action": "FailJobSet", "onJobFailureReasons": ["DeadlineExceeded"]},
        {"action": action, "onJobFailureReasons": ["BackoffLimitExceeded"]},
    )
    run = Run(*after_fetch(), **failure_policy(*rules))
    run.finish(FETCH)
    assert run.fail(one(2)) == restarted
    of_jobs = run.counts("job_restarts_count_towards_max")[1]
    assert (run.status.restarts, run.status.restarts_count_towards_max, of_jobs) == counts
    if FETCH in restarted:
        assert run.holding() == {"RestartingJobSet": "FailurePolicy_failurePolicyRule2"}
        run.finish(FETCH)
        assert run.holding() == {}
    run.fail(one(2))
    assert run.holding().get("Failed") == reason


def test_of_jobs_that_fail_at_once_the_earlier_rule_wins():
    rule = {"action": "FailJobSet", "targetReplicatedJobs": ["work"]}
    run = Run(replicated("fetch"), replicated(), **failure_policy(rule))
    run.exit(FETCH, 1)
    run.fail(one(0))
    assert run.holding() == {"Failed": "FailJobSetFailurePolicyAction"}


@pytest.mark.parametrize(
    ("rule", "failures_survived"),
    [
        (on_codes("FailJob", "In", 42), 0),
        (on_codes("FailJob", "NotIn", 1), 0),
        (on_codes("FailJob", "NotIn", 42), 1),
        (on_codes("FailJob", "In", 42, containerName="other"), 1),
        (on_codes("Count", "In", 42), 1),
        (on_codes("Ignore", "In", 42), 6),  # and then it is a crash loop
    ],
)
def test_a_pod_failure_policy_goes_by_exit_code(rule, failures_survived):
    run = Run(replicated(backoffLimit=1, **pod_rules(rule)))
    assert sum(len(run.fail(one(0), 42)) for _ in range(8)) == failures_survived
    assert run.state.ending is Ending.FAILED


def test_a_jobs_deadline_counts_from_its_own_start_and_anew_after_a_stop():
    run = Run(*after_fetch(activeDeadlineSeconds=100))
    run.wait(500)
    run.finish(FETCH)
    run.wait(99)
    run.stop()
    run.delete_pods()
    run.start()
    assert (run.run(), run.due()) == (work(0, 1, 2, 3), run.now + 100)
    assert run.wait(99).ending is None
    assert (run.wait(1).ending, run.state.cause) == (Ending.FAILED, Cause.TIMED_OUT)


@pytest.mark.parametrize(
    ("job", "spec", "restarted"),
    [
        ({}, {}, work(0, 1, 2, 3)),
        ({}, failure_policy({"action": "FailJobSet"}), work(0, 1, 2, 3)),
        ({}, failure_policy({"action": "RestartJob"}, most=0), work(0, 1)),
        ({"backoffLimit": 1}, {}, work(1)),
        ({"completionMode": "NonIndexed"}, {}, work(1)),
        (pod_rules({"action": "Ignore", "onPodConditions": DISRUPTION}), {}, work(1)),
        (
            {"backoffLimit": 9, **pod_rules({"action": "FailJob", "onPodConditions": DISRUPTION})},
            failure_policy(most=0),
            work(0, 1, 2, 3),
        ),
    ],
)
def test_a_lost_pod_spends_nothing_and_no_finished_step_runs_again(job, spec, restarted):
    run = Run(*after_fetch(**job), **spec)
    run.finish(FETCH)
    for _ in range(3):
        run.exit(one(1), 143, EVICTED)
        assert run.run() == restarted
    assert (run.state.retries, run.state.disruptions, run.state.ending) == (0, 3, None)


@pytest.mark.parametrize("limit", [0, 1])
def test_a_failure_is_taken_back_when_a_peers_node_turns_out_to_be_dead(limit):
    run = Run(*after_fetch(backoffLimit=limit))
    run.finish(FETCH)
    run.exit(one(0), 1)
    run.wait(30)
    run.set(one(1), node_not_ready_since=run.now)
    run.wait(run.recovery_config.lost_node)
    assert work(0, 1) <= run.run() <= work(0, 1, 2, 3)
    assert (run.state.ending, run.state.retries, run.state.partitions) == (None, 0, {})


def random_run(rng):
    def job(name, after=None):
        fields = {
            "backoffLimit": rng.choice([0, 1, 3]),
            "activeDeadlineSeconds": rng.choice([None, None, 60]),
            "template": rng.choice([None, ON_FAILURE]),
            "completions": rng.choice([1, 2, 3]),
            "completionMode": "NonIndexed",
        }
        return replicated(name, rng.randint(1, 2), 2, after=after, **fields)

    after = rng.choice([None, {"fetch": "Ready"}, {"fetch": "Complete"}])
    action = rng.choice(["RestartJob", "RestartJobSet", "RestartJobAndIgnoreMaxRestarts"])
    return Run(job("fetch"), job("work", after), **failure_policy({"action": action}, most=3))


@pytest.mark.parametrize("seed", range(3))
def test_whatever_happens_it_has_no_more_pods_than_it_needs_and_comes_to_an_end(seed):
    rng = random.Random(seed)
    for _ in range(12):
        run = random_run(rng)
        for _ in range(40):
            before = run.state
            properties.step(run, rng, [properties.machine_acts, properties.program_acts])
            properties.check(run, before)
            needs = desired_pods.needs(run.state, run.policy)
            assert all(run.state.count(run.state.active, role) <= n for role, n in needs.items())
        for _ in range(12):
            if not (run.state.started or run.state.ending):
                run.start()
            run.finish(*run.state.active & run.pods.keys())
        assert run.delete_pods().phase is Phase.ENDED
