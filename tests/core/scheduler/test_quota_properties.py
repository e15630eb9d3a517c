"""Random trees, and random orders of events. The judge shares no arithmetic with the scheduler."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from muster.core.model.queues import FairSharing, Fungibility, Preemption, PreemptionPolicy, Queue
from muster.core.scheduler.scheduler import Scheduler
from tests.core.harness import Scene, cohort, queue, quota, role, setup

SEEDS = range(150)


def random_parts(chance):
    def quotas(limited):
        def limit(most):
            return chance.randint(0, most) if limited and chance.random() < 0.3 else None

        def one():
            nominal = chance.randint(0, 6)
            return quota(nominal, limit(4), limit(nominal))

        flavors = chance.sample(["a", "b"], chance.randint(1, 2))
        return {flavor: {"cpu": one(), "gpu": one()} for flavor in flavors}

    parts, names = [], [""]
    for n in range(chance.randint(0, 3)):
        parent = chance.choice(names[1:] or names)
        parts.append(
            cohort(f"c{n}", quotas(bool(parent)) if chance.random() < 0.4 else None, parent)
        )
        names.append(f"c{n}")
    for n in range(4):
        parent = chance.choice(names + names[1:] * 3)
        in_cohort = chance.choice(
            [
                PreemptionPolicy.NONE,
                PreemptionPolicy.LOWER_PRIORITY,
                PreemptionPolicy.ANY,
                PreemptionPolicy.ANY,
            ]
        )
        preemption = Preemption(
            chance.choice(
                [
                    PreemptionPolicy.NONE,
                    PreemptionPolicy.LOWER_PRIORITY,
                    PreemptionPolicy.LOWER_OR_NEWER,
                ]
            ),
            in_cohort,
            in_cohort is not PreemptionPolicy.NONE and chance.random() < 0.4,
            chance.choice([None, 1]),
        )
        parts.append(
            queue(
                f"q{n}",
                quotas(bool(parent)),
                parent,
                weight=chance.choice([0, 1000, 1000, 2500]),
                strict=chance.random() < 0.2,
                preemption=preemption,
                fungibility=Fungibility(*(chance.random() < 0.5 for _ in range(3))),
            )
        )
    return parts


def random_roles(chance):
    return [
        role(
            {"cpu": chance.randint(0, 2), "gpu": chance.randint(0, 2)},
            count := chance.randint(1, 3),
            f"role{n}",
            min_count=chance.choice([None, None, chance.randint(1, count)]),
        )
        for n in range(chance.choice([1, 1, 2]))
    ]


def excess(scene):
    """By how much each node is beyond what the tree allows it, counted from the ledger alone."""
    used = Counter()
    for record in scene.infos.values():
        for each in record.admission.assignments if record.admission else ():
            for resource, flavor in each.flavors.items():
                used[record.admission.queue, (flavor, resource)] += each.resources[resource]
    nodes = [*scene.config.cohorts.values(), *scene.config.queues.values()]
    found = Counter()

    def balance(node, slot):
        """What a node has over for its parent; negative if it needs that much from it."""
        own = node.quotas.get(slot)
        spare = (own.nominal if own else 0) - (
            used[node.name, slot] if isinstance(node, Queue) else 0
        )
        spare += sum(balance(child, slot) for child in nodes if child.parent == node.name)
        allowed = (own and own.borrowing_limit) if node.parent else 0
        if allowed is not None and -spare > allowed:
            found[node.name, slot] = -spare - allowed
        return spare if not own or own.lending_limit is None else min(spare, own.lending_limit)

    for root in (node for node in nodes if not node.parent):
        for slot in [(flavor, resource) for flavor in "ab" for resource in ("cpu", "gpu")]:
            balance(root, slot)
    return found


def play(seed, *, edits):
    """Yields the scene after each event. Writes are late, out of order, and lost in crashes."""
    chance = random.Random(seed)
    fair = tuple(FairSharing) if seed % 2 else ()
    scene, unwritten = Scene(*random_parts(chance), fair_sharing=fair), []
    for n in range(70):
        event = chance.random()
        if event < 0.4:
            scene.enqueue(
                f"job{n}",
                f"q{chance.randrange(4)}",
                *random_roles(chance),
                priority=chance.randrange(4),
            )
        elif event < 0.52 and scene.infos:
            name = chance.choice(sorted(scene.infos))
            del scene.infos[name]
            scene.scheduler.remove(name)
        elif event < 0.7 and scene.leaving:
            scene.write(scene.infos[chance.choice(sorted(scene.leaving))], admission=None)
        elif event > 0.96:
            scene.restart()
        elif event > 0.92 and edits:
            scene.configure(setup(*random_parts(chance), fair_sharing=fair))
        scene.now += 1
        unwritten += scene.scheduler.schedule(scene.now, effort=chance.choice([1, 200]))
        chance.shuffle(unwritten)
        while unwritten and chance.random() < 0.7:
            scene.carry_out(unwritten.pop())
        yield scene
    for uid in unwritten:
        scene.carry_out(uid)


def come_to_rest(scene):
    for _ in range(60):
        if not scene.settle().leaving:
            return scene
        scene.leave()
    raise AssertionError(f"preemption loops: {scene.evictions[-10:]}")


@pytest.mark.parametrize("seed", SEEDS)
def test_usage_never_exceeds_what_the_tree_allows(seed):
    for scene in play(seed, edits=False):
        assert not excess(scene)
    assert not excess(come_to_rest(scene))


@pytest.mark.parametrize("seed", SEEDS)
def test_it_comes_to_rest_with_a_reason_for_all_and_nothing_left_to_admit(seed):
    *_, scene = play(seed, edits=True)
    come_to_rest(scene)
    assert all(scene.reason(uid) for uid in scene.infos.keys() - scene.running)

    fresh = Scheduler()
    fresh.configure(scene.config)
    for record in scene.infos.values():
        fresh.upsert(record)
    assert fresh.schedule(scene.now) == []


@pytest.mark.parametrize("seed", SEEDS[:100])
def test_usage_is_zero_when_all_jobs_are_gone(seed):
    *_, scene = play(seed, edits=True)
    for name in sorted(scene.infos):
        scene.finish(name)
    cache = scene.scheduler.cache
    accounts = [*cache.tree.queues.values(), *cache.tree.cohorts.values()]
    assert not any(amount for account in accounts for amount in account.used.values())
    assert not cache.workloads
    assert not scene.scheduler.pending.gangs


def test_the_judge_sees_an_overdraft_and_the_seeds_reach_every_kind_of_preemption():
    scene = Scene(queue("q", {"a": 2})).submit("job", "q", 2)
    scene.config = replace(scene.config, queues={"q": queue("q", {"a": 1})})
    assert excess(scene) == {("q", ("a", "gpu")): 1000}
    causes = {cause for seed in SEEDS[:60] for _, cause in [*play(seed, edits=False)][-1].evictions}
    assert len(causes) == 4
