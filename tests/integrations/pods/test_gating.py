"""Which pods need a queue, what the webhook makes of them, and who pays for an adopted one."""

import json

import msgspec
import pytest

from muster.api.devices.claims import Claims
from muster.api.k8s.admission_review import Request, UserInfo
from muster.api.k8s.meta import reader
from muster.api.k8s.pod import Pod
from muster.api.kueue.queues import ClusterQueue, LocalQueue, ResourceFlavor
from muster.api.kueue.workload import Workload
from muster.api.podspec.accelerators import is_accelerator
from muster.controller.config import Settings
from muster.core.model.queues import QueueConfig
from muster.core.model.resources import ONE
from muster.integrations.batch.job import Job
from muster.integrations.integration import Claim, NamespaceQueues, NewPod, PodHook
from muster.integrations.pods import adoption, webhook
from muster.integrations.queue_config import read_queue_config
from muster.integrations.workload import prebuilt
from tests.support import manifests
from tests.support.manifests import GPU, KUEUE, QUEUE, group, local_queue, optional

GATE, JOBS_GATE = f"{KUEUE}/admission", "muster/placement"
MANAGED = {f"{KUEUE}/managed": "true"}
VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"
ONE_GPU, ONE_CPU = {GPU: 1}, {"cpu": 1}


def read(kind, body, namespace="ns"):
    meta = body["metadata"] | {"namespace": namespace, "uid": f"{body['metadata']['name']}-uid"}
    return reader(kind)(json.dumps(body | {"metadata": meta}).encode())


def pod(requests, labels=None, **spec):
    return manifests.manifest(
        "v1", "Pod", "p", labels=labels, **manifests.template(requests=requests, **spec)
    )


def queues(*local, **volcano):
    return NamespaceQueues([read(LocalQueue, each) for each in local], **volcano)


def admitted(body, known, owners=(), hooks=()):
    """The labels, annotations and spec that the pod is stored with."""
    submitted = read(webhook.Submitted, body)
    request = Request("1", submitted, user_info=UserInfo("ada"))
    for step in webhook.mutate(request, NewPod(submitted.read(), owners, known), hooks).changes:
        _, part, name = step["path"].split("/")
        body[part][name] = step.get("value")
    return body["metadata"]["labels"], body["metadata"]["annotations"], body["spec"]


def gates_of(spec):
    return [gate["name"] for gate in spec.get("schedulingGates") or ()]


@pytest.mark.parametrize(
    "resource",
    [
        *("nvidia.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-3g.40gb", "nvidia.com/A100"),
        *("amd.com/gpu", "amd.com/cpx_nps4", "gpu.intel.com/i915", "npu.intel.com/accel"),
        *("habana.ai/gaudi", "google.com/tpu", "cloud-tpus.google.com/v3", "huawei.com/Ascend910"),
        *("aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "volcano.sh/vgpu-number"),
    ],
)
def test_accelerators(resource):
    assert is_accelerator(resource)


@pytest.mark.parametrize(
    "resource",
    [
        *("cpu", "gpu", "hugepages-2Mi", "rdma/hca", "vpc.amazonaws.com/efa", "example.com/input"),
        *("devices.kubevirt.io/kvm", "intel.com/sriov", "notnvidia.com/thing", "amdxcom.io/x"),
    ],
)
def test_other_resources(resource):
    assert not is_accelerator(resource)


TEAM, OTHER, DEFAULT = map(local_queue, ("team", "other", "default"))


@pytest.mark.parametrize(
    ("body", "known", "labels"),
    [
        (pod(ONE_GPU), queues(), None),
        (pod(ONE_GPU), queues(optional(DEFAULT)), None),
        (pod(ONE_CPU), queues(DEFAULT), None),
        (pod({GPU: 0}), queues(DEFAULT), None),
        (pod(ONE_GPU), queues(volcano_queue="lab", volcano_runs=True), None),
        (pod(ONE_GPU), queues(TEAM), {QUEUE: "team"}),
        (pod(ONE_GPU), queues(TEAM, optional(DEFAULT)), {QUEUE: "default"}),
        (pod(ONE_GPU), queues(TEAM, OTHER), {}),
        (pod(ONE_CPU, {QUEUE: "mine"}), queues(), {QUEUE: "mine"}),
        (pod(ONE_CPU, resourceClaims=[{"name": "a"}]), queues(TEAM), {QUEUE: "team"}),
        (pod(ONE_CPU, schedulingGates=[{"name": GATE}]), queues(), {}),
    ],
)
def test_which_pods_are_gated(body, known, labels):
    got, annotations, spec = admitted(body, known)
    if labels is None:
        assert (got, annotations, gates_of(spec)) == ({}, {}, [])
    else:
        assert (got, gates_of(spec)) == (labels | MANAGED, [GATE])
        assert annotations.keys() == {"muster/submitted-by", f"{KUEUE}/role-hash"}


def test_a_namespaces_volcano_queue_takes_its_accelerators():
    _, annotations, spec = admitted(pod(ONE_GPU), queues(volcano_queue="lab"))
    assert (annotations[VOLCANO_QUEUE], gates_of(spec)) == ("lab", [GATE])


def test_a_hook_claims_a_pod_that_would_need_no_queue():
    claim = Claim({QUEUE: "mine"}, {"kind": "toy"}, {"schedulerName": None})
    hooks = [PodHook(claim=lambda new: None), PodHook(claim=lambda new: claim)]
    labels, annotations, spec = admitted(pod(ONE_CPU, schedulerName="toy"), queues(), hooks=hooks)
    assert (labels, annotations["kind"]) == ({QUEUE: "mine"} | MANAGED, "toy")
    assert (spec["schedulerName"], gates_of(spec)) == (None, [GATE])


@pytest.mark.parametrize(
    ("requests", "has_gate", "labels", "gates"),
    [
        (ONE_CPU, True, {}, []),
        (ONE_CPU, False, {}, []),
        (ONE_GPU, True, {"muster/job-uid": "j-uid"}, [JOBS_GATE]),
        (ONE_GPU, False, MANAGED, [GATE]),  # no gate would make that job pay for it
    ],
)
def test_a_labelled_pod_below_a_queued_job(requests, has_gate, labels, gates):
    started = {"pod": {"schedulingGates": [{"name": JOBS_GATE}]}} if has_gate else {}
    job = read(Job, manifests.job("j", annotations={"muster/undo": "{}"}, **started))
    got, _, spec = admitted(pod(requests, {QUEUE: "team"}), queues(), [job])
    assert (got, gates_of(spec)) == ({QUEUE: "team"} | labels, gates)


@pytest.mark.parametrize(
    ("requests", "label", "names", "is_confined", "expected"),
    [
        (ONE_GPU, "", ["gpus"], True, "gpus"),
        (ONE_GPU, "", ["gpus"], False, ""),
        (ONE_GPU, "", ["cpus", "gpus"], True, "gpus"),
        (ONE_GPU, "", ["cpus"], True, "cpus"),
        (ONE_GPU, "cpus", ["cpus", "gpus"], True, "gpus"),
        (ONE_GPU, "missing", ["gpus"], True, "gpus"),
        (ONE_CPU, "cpus", ["cpus", "gpus"], False, "cpus"),
        (ONE_CPU, "missing", ["cpus"], True, ""),
    ],
)
def test_the_queue_of_an_adopted_pod(requests, label, names, is_confined, expected):
    quotas = {"cpus": ONE_CPU, "gpus": ONE_CPU | ONE_GPU}
    stored = [read(ResourceFlavor, manifests.flavor(), "")]
    for name in names:
        body = manifests.cluster_queue(name, resourceGroups=[group(any=quotas[name])])
        stored += read(ClusterQueue, body, ""), read(LocalQueue, local_queue(name))
    config = read_queue_config(stored, Settings().queue_config(), Settings().timing())
    adopted = read(Pod, pod(requests, {QUEUE: label}))
    role = adoption.as_role(adopted, Claims({}), None)
    queue = adoption.queue_for(adopted, role, config, is_confined=is_confined)
    assert (queue and config.resolve("ns", queue)) == expected


@pytest.mark.parametrize(
    ("cohort", "uncharged", "expected"),
    [("org", (), "cards"), ("another", (), "any"), ("org", (GPU,), None)],
)
def test_an_adopted_pod_pays_for_a_device_that_its_queue_has_no_quota_for(
    cohort, uncharged, expected
):
    ours = manifests.cluster_queue("cpus", cohortName="org", resourceGroups=[group(any=ONE_CPU)])
    theirs = manifests.cluster_queue(
        "gpus", cohortName=cohort, resourceGroups=[group(cards=ONE_GPU)]
    )
    stored = [read(ClusterQueue, each, "") for each in (ours, theirs)]
    stored.append(read(LocalQueue, local_queue("cpus")))
    config = read_queue_config(stored, QueueConfig(uncharged=uncharged), Settings().timing())
    adopted = read(Pod, pod(ONE_CPU | ONE_GPU))
    role = adoption.as_role(adopted, Claims({}), None)
    (charged,) = adoption.admission_for(adopted, role, "cpus", config, {}).assignments
    assert charged.flavors.get(GPU) == expected
    assert charged.resources[GPU] == (ONE if expected else 0)


def test_no_job_can_take_the_admission_of_an_adopted_pod():
    body = msgspec.json.encode(adoption.new_workload(read(Pod, pod(ONE_GPU)), "team"))
    assert "belongs to another job" in prebuilt.obstacle(reader(Workload)(body))
