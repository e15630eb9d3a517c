"""Volcano's Queues, read from their manifests and served by the pure scheduler."""

import random

import msgspec
import pytest

from muster.api.kueue.grants import confine
from muster.controller.metrics.labels import queue_state
from muster.core.model.admission import EvictionReason
from muster.core.model.queues import ANY_DEFAULT, QueueConfig, Timing
from muster.core.model.resources import ONE, Resources
from muster.core.model.wait_reason import WaitCode
from muster.integrations.volcano.queue import Queue
from muster.integrations.volcano.queue_tree import MOST_DEPTH, to_quota_tree
from tests.core.harness import Cluster, SchedulerHarness, role


def queue(name, *, closed=False, annotations=None, **spec):
    """A number stands for so many GPUs."""
    for field in {"capability", "deserved", "guarantee"} & spec.keys():
        gpus = {"gpu": spec[field]}
        spec[field] = {"resource": gpus} if field == "guarantee" else gpus
    meta = {"name": name, "annotations": annotations or {}}
    status = {"state": "Closed" if closed else "Open"}
    return msgspec.convert({"metadata": meta, "spec": spec, "status": status}, Queue)


class Volcano(Cluster):
    def __init__(self, *queues, nodes=(4, 4), **fields):
        super().__init__(*nodes)
        self._on_nodes = Resources({"gpu": sum(nodes), "pods": 110 * len(nodes)}) * ONE
        self._kueues = QueueConfig(**fields)
        self.set_queues(*queues)

    def set_queues(self, *queues):
        self.configure(
            confine(to_quota_tree(self._kueues, queues, self._on_nodes, Timing()), (), ())
        )
        return self.schedule()

    def ask(self, name, queue, gpus=1, **fields):
        local = queue if queue == ANY_DEFAULT else f"volcano:{queue}"
        SchedulerHarness.enqueue(self, name, local, gpus, job=name, **fields)
        return self.schedule()

    def flood(self, *queues, jobs=8):
        """Each asks for that many single GPUs. Returns what each has, once victims have left."""
        for name in queues:
            for n in range(jobs):
                self.ask(f"{name}-{n}", name)
        while self.evicted:
            self.release()
        return [sum(job.startswith(f"{name}-") for job in self.running) for name in queues]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, {}, [4, 4]),
        ({"weight": 1}, {"weight": 3}, [2, 6]),
        ({"weight": 3}, {"weight": 1}, [6, 2]),
        ({"weight": 100, "capability": 3}, {}, [3, 5]),
        ({}, {"capability": 0}, [8, 0]),
        ({"deserved": 2}, {"deserved": 6}, [2, 6]),
        ({}, {"deserved": 4}, [2, 6]),  # what nobody deserves goes by weight
        ({"weight": 100}, {"guarantee": 5, "deserved": 1}, [3, 5]),
        ({"reclaimable": False}, {"deserved": 6}, [8, 0]),
        ({"reclaimable": False}, {"guarantee": 3}, [5, 3]),
        ({"deserved": 8, "reclaimable": False}, {"deserved": 8, "guarantee": 2}, [6, 2]),
    ],
)
def test_two_busy_queues_divide_eight_gpus(first, second, expected):
    assert Volcano(queue("a", **first), queue("b", **second)).flood("a", "b") == expected


def test_a_guarantee_stays_idle_and_what_is_deserved_is_lent():
    scene = Volcano(queue("a"), queue("b", guarantee=2, deserved=6))
    assert scene.flood("a") == [6]
    assert scene.reason("a-7").text == "waiting for quota in Queue a: needs 1 gpu"
    scene.ask("b", "b", role(1, count=6)).release()
    assert "b" in scene.running
    assert [cause for _, cause in scene.evictions] == [EvictionReason.RECLAIM] * 4


def test_a_parent_bounds_its_children_and_shares_as_one():
    family = [queue("x", parent="lab"), queue("y", parent="lab"), queue("z")]
    assert Volcano(queue("lab", capability=6), *family).flood("x", "y") == [3, 3]
    assert Volcano(queue("lab"), *family).flood("x", "y", "z") == [2, 2, 4]
    assert Volcano(queue("lab", guarantee=6), *family).flood("z") == [2]
    assert Volcano(queue("root", capability=5), queue("z")).flood("z") == [5]


def test_a_queue_that_gains_children_is_still_charged_for_its_own_jobs():
    scene = Volcano(queue("lab", capability=4)).ask("old", "lab", 3)
    scene.set_queues(queue("lab", capability=4), queue("x", parent="lab"))
    scene.ask("small", "x", 1).ask("next", "x", 1).ask("late", "lab")
    assert "late" not in scene.running
    assert "Queue with children takes no jobs" in scene.reason("late").text
    assert scene.reason("next").code in (WaitCode.QUOTA, WaitCode.PREEMPTING)


def test_a_higher_priority_preempts_within_its_queue():
    scene = Volcano(queue("a", capability=4)).ask("low", "a", 4).ask("high", "a", 4, priority=1)
    assert scene.evictions == [("low", EvictionReason.PRIORITY)]
    assert scene.release().running == {"high"}


def test_fifo_lets_nobody_pass():
    scene = Volcano(queue("a", capability=4, dequeueStrategy="fifo"))
    scene.ask("first", "a", 2).ask("large", "a", 4).ask("small", "a", 1)
    assert scene.running == {"first"}
    assert "in Queue a, whose dequeueStrategy is fifo" in scene.reason("small").text


@pytest.mark.parametrize("gpus", [8, 9, 100])
def test_a_pod_larger_than_any_node_is_told_so_whatever_the_quota(gpus):
    scene = Volcano(queue("a", capability=8)).ask("small", "a").ask("huge", "a", gpus)
    assert scene.running == {"small"}
    assert scene.reason("huge").text.startswith(
        f"no node can hold it: it needs {gpus} gpu on one node, and the largest has 4."
        " Change what it asks for, or the cluster's nodes"
    )


def test_a_job_above_the_capability_is_told_what_to_raise():
    reason = Volcano(queue("a", capability=2)).ask("j", "a", 3).reason("j")
    assert reason.text.startswith("too large for Queue a: it needs 3 gpu, and can have 2 at most")
    assert "spec.capability" in reason.text


def test_with_an_autoscaler_only_capabilities_limit():
    scaled = queue("root", annotations={"muster/autoscaled": "true"})
    limited = queue("a", capability=5)
    assert Volcano(scaled, limited, nodes=()).flood("a", "default") == [5, 8]
    assert Volcano(limited, nodes=(), quota_only=True).flood("a", "default") == [5, 8]


def test_default_is_there_for_jobs_that_name_no_queue_or_a_wrong_one():
    scene = Volcano().ask("plain", ANY_DEFAULT).ask("typo", "defualt")
    assert scene.infos["plain"].admission.queue == "volcano:default"
    assert scene.reason("typo").text == "Queue 'defualt' does not exist; did you mean 'default'?"


CHAIN = [queue(f"n{n}", parent=f"n{n - 1}" if n else "") for n in range(MOST_DEPTH + 1)]


@pytest.mark.parametrize(
    ("queues", "words"),
    [
        ([queue("x", closed=True)], "it is closed; open it"),
        ([queue("p", closed=True), queue("x", parent="p")], "above it, Queue p: it is closed"),
        ([queue("x", parent="p")], "the spec.parent of x, 'p', does not exist"),
        (
            [queue("p", parent="q"), queue("q", parent="p"), queue("x", parent="p")],
            "cycle (p -> q -> p)",
        ),
        (
            [queue("p", guarantee=1), queue("x", parent="p", guarantee=2)],
            "Queue p: its spec.guarantee.resource has 1 gpu, and its children claim 2",
        ),
        ([queue("p", deserved=1), queue("x", parent="p", deserved=2)], "its spec.deserved has 1"),
        ([queue("p", capability=1), queue("x", parent="p", guarantee=2)], "its spec.capability"),
        ([queue("x", capability="lots")], "spec.capability[gpu] is 'lots'"),
        ([*CHAIN, queue("x", parent=CHAIN[-1].metadata.name)], "nested more than"),
    ],
)
def test_a_fault_stops_its_own_subtree_alone(queues, words):
    scene = Volcano(*queues).ask("stopped", "x").ask("other", "default")
    assert scene.running == {"other"}
    assert scene.reason("stopped").text.startswith("Queue x is inactive: ")
    assert words in scene.reason("stopped").text


@pytest.mark.parametrize("seed", range(25))
def test_any_settings_come_to_rest_within_capabilities_and_above_guarantees(seed):
    rng, specs = random.Random(seed), {}
    for name in "abc":
        guarantee = rng.choice([0, 0, 1, 2])
        specs[name] = {
            "weight": rng.randint(1, 4),
            "guarantee": guarantee,
            "deserved": rng.randint(0, 6),
            "capability": rng.randint(guarantee, 9),
            "reclaimable": rng.random() < 0.7,
            "parent": rng.choice(["", "lab"]),
        }
    scene = Volcano(queue("lab"), *(queue(name, **spec) for name, spec in specs.items()))
    got = scene.flood(*specs)
    assert sum(got) == min(8, sum(spec["capability"] for spec in specs.values()))
    for gpus, spec in zip(got, specs.values(), strict=True):
        assert spec["guarantee"] <= gpus <= spec["capability"]


def test_a_queue_under_one_that_is_being_deleted_counts_as_terminating():
    meta = {"name": "parent", "deletionTimestamp": "2026-01-01T00:00:00Z"}
    scene = Volcano(msgspec.convert({"metadata": meta}, Queue), queue("child", parent="parent"))
    assert queue_state(scene.scheduler.cache.tree.inactive["volcano:child"]) == "terminating"


@pytest.mark.parametrize(
    ("resources", "capability", "expected"),
    [
        ({"a": "gpu"}, {"deviceclass/a": 3}, 3),
        ({"a": "gpu", "b": "gpu"}, {"deviceclass/a": 3, "deviceclass/b": 1, "gpu": 2}, 6),
        ({"a": "other"}, {"deviceclass/a": 3}, 8),
        ({"a": "gpu"}, {"cores.deviceclass/a": 3}, 8),
    ],
)
def test_a_device_class_stands_for_the_resource_that_pays_for_it(resources, capability, expected):
    limited = msgspec.convert(
        {"metadata": {"name": "q"}, "spec": {"capability": capability}}, Queue
    )
    assert Volcano(limited, device_resources=resources).flood("q") == [expected]
    ignored = [f"the resource {name}" for name in capability if name.startswith("cores.")]
    assert limited.fields_without_effect() == ignored
