"""Admission fair sharing: the local queues of one queue, served by what each has used."""

import json
import math
import random
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from muster.api.k8s.meta import moment, reader
from muster.api.kueue import past_usage as stored_usage
from muster.api.kueue import queues as kueue
from muster.api.kueue.queue_status import local_queue_status
from muster.api.kueue.workload import Workload
from muster.core.cache.past_usage import Account, AccountKey
from muster.core.estimation.estimate import Snapshot, estimate_starts
from muster.core.estimation.virtual_run import EventKind, VirtualRun
from muster.core.model.gang import Gang
from muster.core.model.past_usage import AdmissionFairSharing
from muster.core.model.queues import LocalQueue, Preemption, PreemptionPolicy
from muster.core.model.resources import ONE
from muster.core.workload.info import WorkloadInfo
from muster.integrations.queue_order import queue_orders
from tests.core.harness import SchedulerHarness, queue, role
from tests.support import manifests

HOUR, GI = 3600, 2**30


class Teams(SchedulerHarness):
    """One queue, and a local queue for each letter. A gang's name begins with its letter."""

    def __init__(self, quota, weights=(1, 1, 1), settings=None, **policies):
        super().__init__(queue("q", quota, by_usage=True, **policies))
        local_queues = {
            ("ns", name): LocalQueue("q", weight=weight * ONE)
            for name, weight in zip("abc", weights, strict=True)
        }
        sharing = AdmissionFairSharing(**{"half_life": HOUR} | (settings or {}))
        fields = {"local_queues": local_queues, "admission_fair_sharing": sharing}
        self.configure(replace(self.config, namespaces={"ns": {}}, **fields))
        self.past_usage = self.scheduler.cache.past_usage

    def add(self, names, requests=1, **fields):
        for name in names.split():
            self.enqueue(name, name[0], requests, **fields)
        return self.schedule()

    def at(self, now):
        self.now = now
        return self.schedule()

    def having_used(self, **consumed):
        for name, amounts in consumed.items():
            amounts = amounts if isinstance(amounts, dict) else {"gpu": amounts}
            self.past_usage.accounts[AccountKey("q", "ns", name)] = Account(amounts, self.now)
        return self

    def consumed(self, name):
        return self.past_usage.standing(AccountKey("q", "ns", name)).consumed.get("gpu", 0)

    def line(self):
        return [gang.name for gang in self.scheduler.pending.by_name["q"].front(999)]

    def reserved(self):
        return [each.gang.name for each in self.scheduler.planner.reservations.by_queue.values()]


def test_local_queues_that_are_level_take_turns():
    assert Teams(4).add("a1 a2 a3 a4 b1 b2").running == {"a1", "a2", "b1", "b2"}


def test_usage_comes_before_priority_and_priority_before_age():
    env = Teams(1).having_used(a=1).add("c")
    env.add("a1", priority=9).add("b1").add("b2", priority=1)
    assert env.line() == ["b2", "b1", "a1"]
    assert env.finish("c").running == {"b2"}


def test_a_weight_of_zero_goes_last_and_still_runs():
    env = Teams(1, (0, 1, 1)).having_used(b=99).add("a b")
    assert env.running == {"b"}
    assert env.finish("b").running == {"a"}


@pytest.mark.parametrize(
    ("weights", "first"),
    [({}, "b"), ({"gpu": 100}, "b"), ({"gpu": 0, "cpu": 1}, "a"), ({"memory": 1}, "a")],
)
def test_bytes_outweigh_gpus_only_if_an_admin_says_so(weights, first):
    quota = {"any": {"gpu": 8, "cpu": 64, "memory": 512 * GI}}
    env = Teams(quota, settings={"resource_weights": weights})
    env.having_used(a={"gpu": 4, "cpu": 1, "memory": GI}, b={"cpu": 25, "memory": 200 * GI})
    assert env.add("a b", 8).running == {first}


def test_usage_is_the_decaying_average_plus_the_entry_penalty():
    env, penalty = Teams(4).add("a", 4), 4 * (1 - 0.5 ** (1 / 12))
    assert env.consumed("a") == pytest.approx(penalty)
    assert env.at(HOUR).consumed("a") == pytest.approx(2 + penalty / 2, rel=1e-3)
    assert env.finish("a").at(2 * HOUR).consumed("a") == pytest.approx(1 + penalty / 4, rel=1e-3)
    assert not env.at(99 * HOUR).past_usage.accounts


def test_with_no_half_life_the_order_is_by_age():
    env = Teams(2, settings={"half_life": 0}).having_used(a=9).add("a1 a2 b1")
    assert (env.running, env.at(HOUR).past_usage.accounts) == ({"a1", "a2"}, {})


def test_a_queue_that_does_not_ask_keeps_no_account_and_sets_no_timer():
    scheduler = SchedulerHarness(queue("q", 1)).submit("a", "q", 1).scheduler
    assert (scheduler.cache.past_usage.accounts, scheduler.due_at()) == ({}, math.inf)


def test_usage_outlives_its_local_queue_but_not_its_namespace():
    env = Teams(1).add("a").at(HOUR).finish("a")
    config, before = env.config, env.consumed("a")
    env.configure(replace(config, local_queues={}))
    env.configure(config)
    assert env.consumed("a") == before > 0
    env.configure(replace(config, local_queues={}, namespaces={}))
    assert not env.past_usage.accounts


def test_usage_is_dropped_when_the_queue_no_longer_asks_for_it():
    env = Teams(1).add("a")
    env.configure(replace(env.config, queues={}))
    assert env.past_usage.accounts
    env.configure(replace(env.config, queues={"q": queue("q", 1)}))
    assert not env.past_usage.accounts


def test_under_strict_fifo_the_head_changes_as_usage_does():
    env = Teams(3, strict=True).having_used(b=0.5).add("a1", 2).add("a2", 2).add("b1")
    assert env.running == {"a1"}
    assert env.at(HOUR).running == {"a1", "b1"}


def test_the_reservation_goes_by_usage_and_holds_back_only_those_who_have_used_more():
    env = Teams(4).having_used(a=9, b=3).add("a1", 2).add("a2", 4, priority=1).add("b1", 3)
    assert env.at(700).reserved() == ["b1"]
    assert env.add("a3", priority=5).add("c1").running == {"a1", "c1"}


def test_a_gang_that_a_reservation_held_back_starts_once_it_has_used_less():
    env = Teams(4).having_used(b=1).add("a1", 2).add("a2", 4).at(700).add("b1")
    assert (env.running, env.reserved()) == ({"a1"}, ["a2"])
    assert "b1" in env.at(HOUR).running


def test_the_local_queue_that_has_used_most_gives_way_first():
    env = Teams(2, preemption=Preemption(PreemptionPolicy.LOWER_PRIORITY)).having_used(a=1)
    assert env.add("a", priority=1).add("b").add("c", priority=2).evicted == {"a"}


def test_an_older_gang_does_not_preempt_one_that_went_first_by_usage():
    env = Teams(1, preemption=Preemption(PreemptionPolicy.LOWER_OR_NEWER)).having_used(a=1)
    assert (env.add("a b").running, env.evicted) == ({"b"}, set())


def test_expected_starts_follow_usage():
    env = Teams(1).having_used(a=5).add("c", run_time=100).add("a b", run_time=100)
    starts = estimate_starts(Snapshot.of(env.scheduler, 0))
    assert {uid: round(each.start) for uid, each in starts.items()} == {"b": 100, "a": 200}


@pytest.mark.parametrize("strict", [False, True])
def test_backlogged_teams_get_gpu_hours_by_weight_whoever_submitted_first(strict):
    env, rng, seconds = Teams(16, (1, 1, 2), strict=strict), random.Random(0), Counter()
    for n, name in enumerate("a" * 600 + "b" * 300 + "c" * 600):
        roles, limit = (
            (role(rng.choice([1, 2, 8] if name == "b" else [1, 2])),),
            rng.randint(60, 1800),
        )
        env.scheduler.upsert(
            WorkloadInfo(Gang(str(n), "ns", name, name, roles, 0, 0, n, run_time=limit))
        )
    for kind, each in VirtualRun(env.scheduler, 0, lambda gang: gang.run_time).run_to(20 * HOUR):
        if kind is EventKind.ENDED:
            seconds[each.gang.name] += each.gang.run_time * sum(each.usage.values())
    shares = [seconds[name] / seconds.total() for name in "abc"]
    assert shares == pytest.approx([0.25, 0.25, 0.5], abs=0.03)


def stored(kind, body, **metadata):
    body["metadata"] |= {"namespace": "ns", "uid": body["metadata"]["name"], **metadata}
    return reader(kind)(json.dumps(body).encode())


def local_queues_of(env):
    for (_, name), local in env.config.local_queues.items():
        body = manifests.local_queue(name, "q", fairSharing={"weight": local.weight // ONE})
        status = local_queue_status(stored(kueue.LocalQueue, body), env.scheduler.cache, 0, env.now)
        yield stored(kueue.LocalQueue, body | {"status": msgspec.to_builtins(status)})


def workload_of(gang):
    body = manifests.workload(gang.name, gang.local_queue, priority=gang.priority)
    gpus = gang.roles[0].requests["gpu"] // ONE
    body["status"] = {"resourceRequests": [{"name": "main", "resources": {"gpu": gpus}}]}
    return stored(Workload, body, creationTimestamp=moment(gang.queued_at).isoformat())


@pytest.mark.parametrize("seed", range(10))
def test_the_line_that_users_see_is_the_order_of_admission(seed):
    rng = random.Random(seed)
    env = Teams(99, rng.choices([0, 1, 1, 2], k=3)).add("c", 99)
    env.having_used(**{name: rng.choice([0, rng.random()]) for name in "abc"})
    for n in range(20):
        env.add(f"{rng.choice('abc')}{n}", rng.randint(1, 4), priority=rng.choice([0, 0, 1]))
    line, local_queues = env.line(), list(local_queues_of(env))
    workloads = map(workload_of, env.scheduler.pending.gangs.values())
    shown = queue_orders(workloads, local_queues, all_namespaces=True)[line[0]].waiting

    assert [each.metadata.name for each in shown] == line
    restored = stored_usage.read_accounts(local_queues)
    assert {key.local_queue: each.consumed.get("gpu", 0) for key, each in restored.items()} == {
        name: pytest.approx(env.consumed(name), abs=1e-9) for name in "abc"
    }
    env.scheduler.remove("c")
    assert env.scheduler.schedule(env.now) == line
