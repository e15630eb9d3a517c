"""Random trees, and random orders of events. The check shares no arithmetic with the scheduler."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from muster.core.model.queues import FairSharing, Fungibility, Preemption, PreemptionPolicy, Queue
from muster.core.scheduler.scheduler import Scheduler
from tests.core.harness import SchedulerHarness, cohort, queue, queue_config, quota, role

SEEDS = range(150)


def random_parts(rng):
    def quotas(limited):
        def limit(most):
            return rng.randint(0, most) if limited and rng.random() < 0.3 else None

        def one():
            nominal = rng.randint(0, 6)
            return quota(nominal, limit(4), limit(nominal))

        flavors = rng.sample(["a", "b"], rng.randint(1, 2))
        return {flavor: {"cpu": one(), "gpu": one()} for flavor in flavors}

    parts, names = [], [""]
    for n in range(rng.randint(0, 3)):
        parent = rng.choice(names[1:] or names)
        parts.append(cohort(f"c{n}", quotas(bool(parent)) if rng.random() < 0.4 else None, parent))
        names.append(f"c{n}")
    for n in range(4):
        parent = rng.choice(names + names[1:] * 3)
        in_cohort = rng.choice(
            [
                PreemptionPolicy.NONE,
                PreemptionPolicy.LOWER_PRIORITY,
                PreemptionPolicy.ANY,
                PreemptionPolicy.ANY,
            ]
        )
        preemption = Preemption(
            rng.choice(
                [
                    PreemptionPolicy.NONE,
                    PreemptionPolicy.LOWER_PRIORITY,
                    PreemptionPolicy.LOWER_OR_NEWER,
                ]
            ),
            in_cohort,
            in_cohort is not PreemptionPolicy.NONE and rng.random() < 0.4,
            rng.choice([None, 1]),
        )
        parts.append(
            queue(
                f"q{n}",
                quotas(bool(parent)),
                parent,
                weight=rng.choice([0, 1000, 1000, 2500]),
                strict=rng.random() < 0.2,
                preemption=preemption,
                fungibility=Fungibility(*(rng.random() < 0.5 for _ in range(3))),
            )
        )
    return parts


def random_roles(rng):
    return [
        role(
            {"cpu": rng.randint(0, 2), "gpu": rng.randint(0, 2)},
            count := rng.randint(1, 3),
            f"role{n}",
            min_count=rng.choice([None, None, rng.randint(1, count)]),
        )
        for n in range(rng.choice([1, 1, 2]))
    ]


def excess(env):
    """By how much each quota node is over what the tree allows, counted from Workloads alone."""
    used = Counter()
    for info in env.infos.values():
        for each in info.admission.assignments if info.admission else ():
            for resource, flavor in each.flavors.items():
                used[info.admission.queue, (flavor, resource)] += each.resources[resource]
    nodes = [*env.config.cohorts.values(), *env.config.queues.values()]
    found = Counter()

    def balance(node, fr):
        """What a node has over for its parent; negative if it needs that much from it."""
        own = node.quotas.get(fr)
        usage = used[node.name, fr] if isinstance(node, Queue) else 0
        spare = (own.nominal if own else 0) - usage
        spare += sum(balance(child, fr) for child in nodes if child.parent == node.name)
        allowed = (own and own.borrowing_limit) if node.parent else 0
        if allowed is not None and -spare > allowed:
            found[node.name, fr] = -spare - allowed
        return spare if not own or own.lending_limit is None else min(spare, own.lending_limit)

    for root in (node for node in nodes if not node.parent):
        for fr in [(flavor, resource) for flavor in "ab" for resource in ("cpu", "gpu")]:
            balance(root, fr)
    return found


def simulate(seed, *, edits):
    """Yields the harness after each event. Writes are late, out of order, and lost in crashes."""
    rng = random.Random(seed)
    fair = tuple(FairSharing) if seed % 2 else ()
    env, unwritten = SchedulerHarness(*random_parts(rng), fair_sharing=fair), []
    for n in range(70):
        event = rng.random()
        if event < 0.4:
            env.enqueue(
                f"job{n}",
                f"q{rng.randrange(4)}",
                *random_roles(rng),
                priority=rng.randrange(4),
            )
        elif event < 0.52 and env.infos:
            name = rng.choice(sorted(env.infos))
            del env.infos[name]
            env.scheduler.remove(name)
        elif event < 0.7 and env.evicted:
            env.write(env.infos[rng.choice(sorted(env.evicted))], admission=None)
        elif event > 0.96:
            env.restart()
        elif event > 0.92 and edits:
            env.configure(queue_config(*random_parts(rng), fair_sharing=fair))
        env.now += 1
        unwritten += env.scheduler.schedule(env.now, effort=rng.choice([1, 200]))
        rng.shuffle(unwritten)
        while unwritten and rng.random() < 0.7:
            env.apply(unwritten.pop())
        yield env
    for uid in unwritten:
        env.apply(uid)


def run_until_stable(env):
    for _ in range(60):
        if not env.schedule().evicted:
            return env
        env.release()
    raise AssertionError(f"preemption loops: {env.evictions[-10:]}")


@pytest.mark.parametrize("seed", SEEDS)
def test_usage_never_exceeds_what_the_tree_allows(seed):
    for env in simulate(seed, edits=False):
        assert not excess(env)
    assert not excess(run_until_stable(env))


@pytest.mark.parametrize("seed", SEEDS)
def test_it_comes_to_rest_with_a_reason_for_all_and_nothing_left_to_admit(seed):
    *_, env = simulate(seed, edits=True)
    run_until_stable(env)
    assert all(env.reason(uid) for uid in env.infos.keys() - env.running)

    fresh = Scheduler()
    fresh.configure(env.config)
    for info in env.infos.values():
        fresh.upsert(info)
    assert fresh.schedule(env.now) == []


@pytest.mark.parametrize("seed", SEEDS[:100])
def test_usage_is_zero_when_all_jobs_are_gone(seed):
    *_, env = simulate(seed, edits=True)
    for name in sorted(env.infos):
        env.finish(name)
    cache = env.scheduler.cache
    nodes = [*cache.tree.queues.values(), *cache.tree.cohorts.values()]
    assert not any(amount for node in nodes for amount in node.used.values())
    assert not cache.workloads
    assert not env.scheduler.pending.gangs


def test_the_check_sees_excess_usage_and_the_seeds_reach_every_kind_of_preemption():
    env = SchedulerHarness(queue("q", {"a": 2})).submit("job", "q", 2)
    env.config = replace(env.config, queues={"q": queue("q", {"a": 1})})
    assert excess(env) == {("q", ("a", "gpu")): 1000}
    reasons = {
        reason for seed in SEEDS[:60] for _, reason in [*simulate(seed, edits=False)][-1].evictions
    }
    assert len(reasons) == 4
