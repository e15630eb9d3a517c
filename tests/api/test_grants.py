"""How ClusterQueues and Volcano Queues share the nodes, and how far a priority class counts."""

import json
import random

import msgspec
import pytest
from msgspec.structs import replace

from muster.api.k8s.defaults import Namespace, PriorityClass
from muster.api.k8s.meta import reader
from muster.api.k8s.node import Node
from muster.api.kueue.queues import ClusterQueue, LocalQueue, ResourceFlavor
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.core.model import queues
from muster.core.model.queues import Preemption, PreemptionPolicy, QueueConfig, Timing
from muster.core.model.wait_reason import WaitCode
from muster.core.workload.info import Owner
from muster.integrations.queue_config import read_queue_config
from muster.integrations.registry import JOB_KIND_BY_NAME
from muster.integrations.volcano.queue import Queue
from muster.integrations.workload import builder as workload_builder
from muster.integrations.workload.reader import read_workload
from tests.core import harness
from tests.core.harness import Cluster, SchedulerHarness, role
from tests.support import manifests
from tests.support.manifests import GPU, granted, group, manifest, volcano_queue
from tests.support.volcano import vcjob

KINDS = {k.KIND: k for k in (ClusterQueue, LocalQueue, ResourceFlavor, Queue, Node, Namespace)}


def read(kind, stored, namespace=""):
    meta = stored["metadata"] | {"namespace": namespace, "uid": stored["metadata"]["name"]}
    return reader(kind)(json.dumps(stored | {"metadata": meta}).encode())


def config_of(*stored):
    """LocalQueues are in the namespace `team`."""
    objects = (read(KINDS[e["kind"]], e, "team" * (e["kind"] == "LocalQueue")) for e in stored)
    return read_queue_config(objects, QueueConfig(), Timing())


def kueue(name, gpus, **spec):
    groups = [group(any={GPU: gpus, "cpu": 99})]
    return manifests.queue(name, resourceGroups=groups, **spec)


def annotated(stored, **annotations):
    return stored | {"metadata": stored["metadata"] | {"annotations": annotations}}


class MixedCluster(Cluster):
    """Two nodes of four GPUs. Kueue's jobs are of the namespace `team`, and Volcano's of `lab`."""

    def __init__(self, *stored):
        super().__init__({GPU: 4}, {GPU: 4})
        nodes = (manifests.node(name, {GPU: 4}) for name in ("n0", "n1"))
        self.configure(config_of(*stored, *nodes))

    def flood(self, queue, jobs, **fields):
        namespace = "lab" if queue.startswith("volcano:") else "team"
        for _ in range(jobs):
            name = f"{queue}-{len(self.infos)}"
            self.enqueue_in(name, namespace, queue, role({GPU: 1, "cpu": 1}), job=name, **fields)
            self.schedule()
        for _ in range(50):
            if not self.evicted:
                return self
            self.release()
        raise AssertionError("preemption goes round in a circle")

    def has(self, *queues):
        return [sum(name.startswith(f"{queue}-") for name in self.running) for queue in queues]


DEFAULT, RESEARCH = "volcano:default", "volcano:research"
IN_COHORT = [*kueue("a", 2, cohortName="all"), *kueue("b", 6, cohortName="all")]


def research(**spec):
    return volcano_queue("research", **spec)


@pytest.mark.parametrize(
    ("stored", "first", "second", "expected"),
    [
        pytest.param(kueue("a", 6), DEFAULT, "a", [2, 6], id="no grant gives way to quota"),
        pytest.param(kueue("a", 6), "a", DEFAULT, [6, 2], id="and takes only what is idle"),
        pytest.param(IN_COHORT, DEFAULT, "a", [0, 8], id="also to quota that is lent"),
        pytest.param([research()], DEFAULT, RESEARCH, [0, 8], id="and to a weight"),
        pytest.param([research()], RESEARCH, DEFAULT, [8, 0], id="of which it has no share"),
        pytest.param(
            [research(weight=2), volcano_queue("default", weight=2)],
            *(RESEARCH, DEFAULT, [4, 4]),
            id="until an admin gives it one",
        ),
        pytest.param(
            [*kueue("a", 8), research(deserved={GPU: 3})],
            *(RESEARCH, "a", [3, 5]),
            id="a Queue keeps what it deserves",
        ),
        pytest.param(
            [*IN_COHORT, research(deserved={GPU: 3})],
            *("a", RESEARCH, [5, 3]),
            id="and takes it from Kueue's borrowers",
        ),
        pytest.param(
            [*kueue("a", 7), research(deserved={GPU: 3})],
            *("a", RESEARCH, [7, 1]),
            id="but not from a queue's own quota",
        ),
        pytest.param(
            [*kueue("a", 6), research(deserved={"cpu": 99})],
            *(RESEARCH, "a", [2, 6]),
            id="cpus are no grant of GPUs",
        ),
        pytest.param(
            [*kueue("a", 6), research(reclaimable=False)],
            *(RESEARCH, "a", [8, 0]),
            id="an admin can let a Queue keep all",
        ),
        pytest.param(
            [*kueue("a", 8), research(guarantee={"resource": {GPU: 3}})],
            *("a", DEFAULT, [5, 0]),
            id="a guarantee is kept from everybody",
        ),
        pytest.param(
            [*kueue("a", 4), research(guarantee={"resource": {GPU: 3}})],
            *("a", DEFAULT, [4, 1]),
            id="whoever else has the rest",
        ),
        pytest.param([*kueue("a", 8), *kueue("b", 8)], "a", "b", [8, 0], id="Kueue's are peers"),
    ],
)
def test_who_has_the_nodes(stored, first, second, expected):
    assert MixedCluster(*stored).flood(first, 8).flood(second, 8).has(first, second) == expected


def test_a_gang_takes_from_its_own_queue_only_what_others_cannot_give():
    stored = kueue("a", 4, preemption={"withinClusterQueue": "LowerPriority"})
    scene = MixedCluster(*stored).flood("a", 2).flood(DEFAULT, 6)
    scene.enqueue_in("big", "team", "a", role({GPU: 1}, 3), job="big", priority=1)
    evicted = scene.schedule().evicted
    assert sorted(name.split("-")[0] for name in evicted) == ["a", DEFAULT, DEFAULT]


def test_room_that_comes_free_goes_to_quota_first():
    scene = (
        MixedCluster(*kueue("a", 8), *kueue("b", 8)).flood("a", 8).flood(DEFAULT, 1).flood("b", 1)
    )
    assert scene.finish("a-0").has(DEFAULT, "b") == [0, 1]
    assert not scene.evictions


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_order_each_grant_is_met_and_nothing_stands_idle(seed):
    chance = random.Random(seed)
    own, deserved = chance.randint(1, 4), chance.randint(1, 4)
    scene = MixedCluster(*kueue("a", own), research(deserved={GPU: deserved}))
    for queue in chance.sample(["a", RESEARCH, DEFAULT] * 8, 24):
        scene.flood(queue, 1, preemptable=chance.random() < 0.5)
    assert scene.has("a", RESEARCH, DEFAULT) == [own, 8 - own, 0]


ONLY, OTHER = manifests.local_queue("only"), manifests.local_queue("other")
OPEN = annotated(ONLY, **{"muster/exclusive": "False"})
BY_NAMESPACE = annotated(
    manifest("v1", "Namespace", "team"), **{"scheduling.volcano.sh/queue-name": "research"}
)


@pytest.mark.parametrize(
    ("stored", "unnamed", "default", "may_use_research"),
    [
        ([], DEFAULT, DEFAULT, True),
        ([ONLY], "only", "only", False),
        ([ONLY, OTHER], "default", "default", False),
        ([ONLY, manifests.local_queue("default")], "default", "default", False),
        ([OPEN], DEFAULT, DEFAULT, True),
        ([OPEN, OTHER], "default", "default", False),
        ([ONLY, granted(volcano_queue("root"), "Lab; te*")], DEFAULT, DEFAULT, True),
        ([ONLY, granted(research(), "team")], "only", "only", True),
        ([granted(research(), "")], DEFAULT, DEFAULT, False),
        ([ONLY, BY_NAMESPACE], RESEARCH, RESEARCH, True),
    ],
)
def test_where_a_namespaces_jobs_may_go(stored, unnamed, default, may_use_research):
    config = config_of(research(), *stored)
    assert [config.resolve("team", name) for name in ("(default)", DEFAULT)] == [unnamed, default]
    assert config.may_use("team", RESEARCH) == may_use_research


def pod_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def info_of(job, *classes):
    defaults = PodDefaults(priority_classes=[read(PriorityClass, each) for each in classes])
    job = read(JOB_KIND_BY_NAME[job["apiVersion"], job["kind"]], job, "team")
    written = json.loads(msgspec.json.encode(workload_builder.create(job, defaults)))
    return read_workload(read(Workload, written, "team"), Owner.JOB, job, defaults, 0)


@pytest.mark.parametrize(
    ("classes", "priority", "boost"),
    [
        ([pod_class("x", 9)], 0, 9),
        ([pod_class("x", -9)], -9, 0),
        ([granted(pod_class("x", 9), "team")], 9, 0),
        ([pod_class("x", 9, globalDefault=True)], 9, 0),
        ([pod_class("x", 9), pod_class("usual", 4, globalDefault=True)], 4, 5),
    ],
)
def test_what_a_class_counts_for(classes, priority, boost):
    gang = info_of(vcjob("j", priorityClassName="x"), *classes).gang
    assert (gang.priority, gang.boost) == (priority, boost)


@pytest.mark.parametrize("each", [granted(pod_class("x", 9), "lab"), pod_class("system-x", 9)])
def test_a_class_that_is_not_for_the_namespace_is_refused(each):
    info = info_of(vcjob("j", priorityClassName=each["metadata"]["name"]), each)
    assert info.invalid_reason.code is WaitCode.INVALID
    assert (info.gang.priority, info.gang.boost) == (0, 0)


def test_a_class_that_never_preempts_goes_first_and_evicts_nobody():
    patient = pod_class("patient", 500, preemptionPolicy="Never")
    polite = info_of(vcjob("polite", priorityClassName="patient"), patient).gang
    scene = Cluster(4).submit("old", 4).submit("next", 4)
    scene.submit("polite", 4, boost=polite.boost, preempts=polite.preempts)
    assert scene.running == {"old"}
    assert scene.finish("old").running == {"polite"}
    assert info_of(vcjob("j"), patient | {"globalDefault": True}).gang.preempts


def shared(gpus, **policies):
    scene = SchedulerHarness(harness.queue("q", gpus, **policies))
    scene.configure(replace(scene.config, local_queues={("", "q"): queues.LocalQueue("q")}))
    return scene


@pytest.mark.parametrize("strict", [False, True])
def test_a_boost_reorders_only_its_own_namespace(strict):
    scene, order = shared(1, strict=strict), []
    arrivals = [("a", 0), ("a", 0), ("b", 0), ("a", 9), ("b", 0), ("a", 9)]
    for n, (namespace, boost) in enumerate(arrivals):
        scene.enqueue_in(f"{namespace}{n}", namespace, "q", role(1), boost=boost)
        scene.schedule()
    while scene.running:
        order += scene.running
        scene.finish(order[-1])
    assert order == ["a0", "b2", "a3", "b4", "a5", "a1"]


def test_a_boost_preempts_only_its_own_namespace_and_shields_from_no_other():
    scene = shared(3, preemption=Preemption(PreemptionPolicy.LOWER_PRIORITY))
    for name, boost in (("a-low", 0), ("b-low", 0), ("a-high", 9)):
        scene.enqueue_in(name, name[0], "q", role(1), boost=boost)
        scene.schedule()
    scene.enqueue_in("c-high", "c", "q", role(1), boost=99)
    assert not scene.schedule().evicted
    scene.enqueue_in("granted", "c", "q", role(1), priority=1, boost=99)
    assert scene.schedule().evicted == {"a-low"}  # a's turn, as its job is the newest
    scene.release().enqueue_in("b-high", "b", "q", role(1), boost=1)
    assert scene.schedule().evicted == {"b-low"}
