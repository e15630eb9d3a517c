"""The limits of docs/limits.md: a job at one is taken, and a job past it is refused by name."""

import json
import tracemalloc

import pytest

from muster.api.errors import LONGEST_MESSAGE
from muster.api.k8s.meta import reader
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.api.podspec.pod_info import read_pod_info
from muster.api.schema.ignored_fields import MOST_NAMED, noting_reader
from muster.core.workload.info import Owner
from muster.integrations.managed.pod_failures import fault_of
from muster.integrations.registry import JOB_KIND_BY_NAME
from muster.integrations.workload import builder as workload_builder
from muster.integrations.workload.reader import read_workload
from tests.support.manifests import job, template, workload
from tests.support.training import pytorch_job, training_job
from tests.support.volcano import task, vcjob

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def read(manifest):
    kind = JOB_KIND_BY_NAME.get((manifest["apiVersion"], manifest["kind"]), Workload)
    return noting_reader(kind)(json.dumps(manifest).encode())


def refusal(manifest):
    stored, defaults = read(manifest), PodDefaults()
    built = stored if isinstance(stored, Workload) else workload_builder.desired(stored, defaults)
    reason = read_workload(built, Owner.NONE, None, defaults, 0).invalid_reason
    return reason.text if reason else ""


def named(count, prefix="a", **fields):
    return [{"name": f"{prefix}{n}", **fields} for n in range(count)]


def keyed(count, **fields):
    return [{"key": f"k{n}", "operator": "Exists", **fields} for n in range(count)]


def node_terms(count):
    terms = [{"matchExpressions": [each]} for each in keyed(count)]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}


def apart(count):
    terms = [{"topologyKey": "z", "labelSelector": {"matchExpressions": [e]}} for e in keyed(count)]
    return {"podAntiAffinity": {REQUIRED: terms}}


def asking(names):
    return {"containers": named(1, resources={"limits": dict.fromkeys(names, 1)})}


# What it is called, its limit, and a pod's spec with so many.
COUNTED = [
    ("containers", 256, lambda n: {"initContainers": named(n - 1)}),
    ("volumes", 1024, lambda n: {"volumes": named(n)}),
    ("kinds of resources", 256, lambda n: asking(f"a.b/r{i}" for i in range(n))),
    ("characters in the name of a resource", 317, lambda n: asking(["r" * n])),
    ("tolerations", 1024, lambda n: {"tolerations": keyed(n)}),
    (
        "ports",
        1024,
        lambda n: {"containers": named(1, ports=[{"containerPort": p + 1} for p in range(n)])},
    ),
    ("conditions in nodeSelector and nodeAffinity", 1024, lambda n: {"affinity": node_terms(n)}),
    ("conditions in pod affinity and topology spread", 256, lambda n: {"affinity": apart(n)}),
]
KINDS = {
    "Job": lambda pod, count=1: job("a", pod=pod, pods=count),
    "vcjob": lambda pod, count=1: vcjob("a", task(replicas=count, pod=pod)),
    "Workload": lambda pod, count=1: workload(
        "a", podSets=[{"count": count, "template": template(**pod)}]
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("what", "most", "pod"), COUNTED, ids=[row[0] for row in COUNTED])
def test_what_is_counted(kind, what, most, pod):
    assert refusal(KINDS[kind](pod(most))) == ""
    assert f"{most + 1} {what}, and the limit is {most}" in refusal(KINDS[kind](pod(most + 1)))


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_measured(kind):
    def of(size, count):
        return refusal(KINDS[kind]({"containers": named(1, args=["x" * size])}, count))

    assert of(1_000_000, 1) == of(20_000, 10_000) == ""
    assert "its pod templates come to more than 1 MiB" in of(1_100_000, 1)
    assert "its pods together come to more than 256 MiB" in of(30_000, 10_000)


def test_pods_at_once_are_limited_and_completions_are_not():
    assert refusal(job("a", pods=150_000)) == refusal(job("a", completions=2**31 - 1)) == ""
    assert "2147483647 pods at once" in refusal(job("a", pods=2**31 - 1))


def test_the_node_selector_counts_in_every_term():
    pod = {"affinity": node_terms(40), "nodeSelector": {f"s{n}": "" for n in range(40)}}
    assert "1640 conditions" in refusal(job("a", pod=pod))


def test_roles_count_together_unless_they_are_alike():
    def of(counts):
        tasks = (task(f"t{at}", pod={"tolerations": keyed(n)}) for at, n in enumerate(counts))
        return refusal(vcjob("a", *tasks))

    assert of([600, 600]) == ""
    assert "1201 tolerations" in of([600, 601])


def test_what_muster_adds_to_pods_counts():
    assert refusal(training_job("TFJob", roles={"Worker": 2000})) == ""
    assert "its pods together" in refusal(training_job("TFJob", roles={"Worker": 10_000}))
    many = task(replicas=1000, pod={"containers": named(100)})
    assert "a pod of worker comes to" in refusal(vcjob("a", many, plugins={"tensorflow": []}))


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_templates_are_not_all_built_before_they_are_refused():
    volumes = [{"mountPath": f"/{n}" + "x" * 1000, "volumeClaimName": f"v{n}"} for n in range(64)]
    tasks = (task(f"t{n}", pod={"containers": named(32)}) for n in range(64))
    text, peak = peak_of(lambda: refusal(vcjob("a", *tasks, volumes=volumes)))
    assert "its pod templates come to" in text
    assert peak < 32 * 2**20


def test_what_is_remembered_is_bounded_in_bytes():
    def read_many():
        for n in range(60):
            pod = {"nodeSelector": {"a": f"{n}" + "x" * 500_000}}
            refusal(pytorch_job(template=template(**pod), roles={"Worker": 1}))
            refusal(job("a", cpu=f"{n}" + "0" * 500_000))

    assert peak_of(read_many)[1] < 64 * 2**20


def test_a_long_name_is_not_repeated_for_each_unknown_field_below_it():
    role = {"template": {}, **{f"k{n}": 0 for n in range(1000)}}
    manifest = pytorch_job()
    manifest["spec"]["pytorchReplicaSpecs"]["w" * 100_000] = role
    ignored = read(manifest).ignored
    assert len(ignored) == MOST_NAMED
    assert max(map(len, ignored)) < 200


def test_a_reason_fits_in_an_annotation_and_keeps_its_remedy():
    pod = {"containers": [{"name": "c" * 500_000, "resources": {"limits": {"cpu": "two"}}}]}
    text = refusal(vcjob("a", task(pod=pod)))
    assert len(text) < LONGEST_MESSAGE + 10
    assert text.endswith("such as 2, 500m or 4Gi")


def test_a_pod_that_muster_did_not_make_is_counted_whatever_its_size():
    sidecars = [
        {"restartPolicy": "Always", "resources": {"requests": {f"a.b/r{n}": 1, "cpu": 1}}}
        for n in range(10_000)
    ]
    pod = reader(Pod)(json.dumps(template(initContainers=sidecars)).encode())
    assert read_pod_info(pod).requests["cpu"] == 10_001_000


def test_a_vast_limit_does_not_hide_what_a_pod_requests():
    resources = {"requests": {"cpu": 2, "memory": 1}, "limits": {"memory": "9" * 5000}}
    pod = reader(Pod)(json.dumps(template(containers=named(1, resources=resources))).encode())
    assert read_pod_info(pod).requests["cpu"] == 2000


def test_an_event_is_searched_only_at_its_start():
    missing = 'secret "a" not found'
    assert missing in fault_of(Pod(), failed_mount=missing + " " + "x" * 1_000_000).text
    assert fault_of(Pod(), failed_mount="x " * 10_000 + missing) is None
