"""What is found, what is in the way, and what is written: with no cluster."""

import json
from collections import Counter

import pytest

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.crd import MANAGED_BY, Definition
from muster.api.k8s.lease import Lease
from muster.api.k8s.meta import reader
from muster.api.kueue.queues import ClusterQueue, LocalQueue, ResourceFlavor
from muster.api.kueue.workload import Workload
from muster.cli.check import autoscalers
from muster.core.lifecycle.state import Ending
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import QueueConfig, Timing
from muster.core.model.resources import ONE, Resources
from muster.integrations.batch import job as batch
from muster.integrations.kubeflow.integration import KUBEFLOW
from muster.integrations.kubeflow.mpi import MPIJob
from muster.integrations.kubeflow.pytorch import PyTorchJob
from muster.integrations.queue_config import read_queue_config
from muster.integrations.registry import INCUMBENTS
from muster.integrations.volcano.integration import VOLCANO
from muster.integrations.volcano.job.job import Job
from muster.integrations.workload import running
from muster.integrations.workload.integration import KUEUE
from muster.migration.plan import blockers, incumbents, job_state
from muster.migration.takeover import incumbents_named
from tests.support import incumbents as left
from tests.support import manifests
from tests.support.trainer import train_job
from tests.support.training import training_job
from tests.support.volcano import vcjob


def read(kind, body, **more):
    return reader(kind)(json.dumps(body | more).encode())


def deployment(image):
    return read(incumbents.Deployment, left.deployment("a", image))


def lease(name):
    spec = {"holderIdentity": "a", "renewTime": "1970-01-01T00:01:40Z", "leaseDurationSeconds": 15}
    return read(Lease, manifests.manifest("", "Lease", name, spec=spec))


def definition(plural, group):
    return read(Definition, left.definition(plural, group, "A", "v1"))


def api_service(group, labels=None, **spec):
    body = {"metadata": {"labels": labels or {}}, "spec": {"group": group, **spec}}
    return read(incumbents.ApiService, body)


@pytest.mark.parametrize(
    ("stored", "whose"),
    [
        (deployment("mirror:5000/kueue/kueue:v0.19.2"), [KUEUE]),
        (deployment("kueue/kueueviz-backend"), []),
        (deployment("kueue:5000/nginx"), []),
        (deployment("volcanosh/vc-webhook-manager"), [VOLCANO]),
        (deployment("kubeflow/training-v1/training-operator:v1"), [KUBEFLOW]),
        (deployment("mpioperator/mpi-operator:0.6"), [KUBEFLOW]),
        (definition("mpijobs", "kubeflow.org"), [KUBEFLOW]),
        (definition("notebooks", "kubeflow.org"), []),
        (definition("trainjobs", "trainer.kubeflow.org"), []),
        (api_service("visibility.kueue.x-k8s.io", service={"name": "a"}), [KUEUE]),
        (api_service("visibility.kueue.x-k8s.io", MANAGED_BY, service={"name": "muster"}), []),
        (api_service("kueue.x-k8s.io"), []),
        (lease("vc-controller-manager"), [VOLCANO]),
    ],
)
def test_whose_sign_it_is(stored, whose):
    assert [
        incumbent for incumbent in INCUMBENTS if incumbents.presence(incumbent, [stored], now=110)
    ] == whose


def test_a_lease_tells_of_a_stray_only_while_it_is_held_and_no_deployment_explains_it():
    held = lease("c1f6bfd2.kueue.x-k8s.io")
    assert incumbents.presence(KUEUE, [held], now=110).stray_leases == [held]
    assert not incumbents.presence(KUEUE, [held], now=120)
    assert not incumbents.presence(KUEUE, [held, deployment("kueue")], now=110).stray_leases


@pytest.mark.parametrize(
    ("group", "says"), [("kueue.x-k8s.io", "keeps its state"), ("ray", "volcano.sh")]
)
def test_what_cannot_be_unmanaged(group, says):
    with pytest.raises(BadField, match=says):
        incumbents_named(["batch.volcano.sh", group])


def test_workloads_in_the_way():
    torch = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
    body = left.owned(manifests.workload("a"), torch | {"metadata": {"name": "a", "uid": "1"}})
    running, placed = left.admitted(main=1), left.admitted(main=1)
    placed["admission"]["podSetAssignments"][0]["topologyAssignment"] = {"levels": ["rack"]}

    def said(status, unmanaged=()):
        return " ".join(blockers.of_workloads([read(Workload, body, status=status)], unmanaged))

    assert said(running) == ""
    assert "would not run it" in said(running, [PyTorchJob])
    assert said({"conditions": [left.condition("Finished")]}, [PyTorchJob]) == ""
    assert said(placed) == ""
    assert said(running | {"conditions": [left.condition("QuotaReserved")]}) == ""


def test_a_train_job_is_in_the_way_only_while_it_is_admitted():
    owner = train_job() | {"metadata": {"name": "a", "uid": "1"}}
    body = left.owned(manifests.workload("a"), owner)

    (reason,) = blockers.of_workloads([read(Workload, body, status=left.admitted(main=1))], ())

    assert "a running TrainJob's" in reason
    assert not list(blockers.of_workloads([read(Workload, body)], ()))


def test_jobs_are_in_the_way_only_until_they_end():
    mpi, odd = training_job("MPIJob", roles={"Launcher": 1}), vcjob("a", plugins={"hcclrank": []})
    (reason,) = blockers.of_jobs([read(MPIJob, mpi)], "kubeflow.org/v1alpha2")
    assert not list(blockers.of_jobs([read(MPIJob, mpi)], "kubeflow.org/v1"))
    assert "only kubeflow.org/v2beta1" in reason
    (reason,) = blockers.of_jobs([read(Job, odd)], Job.API_VERSION)
    assert "hcclrank" in reason
    failed = read(MPIJob, mpi, status={"conditions": [left.condition("Failed")]})
    aborted = read(Job, odd, status={"state": {"phase": "Aborting"}})
    assert not list(blockers.of_jobs([failed, aborted], "kubeflow.org/v1"))
    assert [job_state.from_status(job, 0).ending for job in (failed, aborted)] == [
        Ending.FAILED,
        Ending.ABORTED,
    ]


def test_an_ended_job_is_in_the_way_if_its_status_could_not_be_written():
    done = read(Job, vcjob("a" * 60), status={"state": {"phase": "Completed"}})
    (reason,) = blockers.of_jobs([done], Job.API_VERSION)
    assert "could not note that" in reason


def test_a_job_that_kueue_shrank_is_still_known_at_its_full_size():
    least = {"kueue.x-k8s.io/job-min-parallelism": "1"}
    (written,) = read(batch.Job, manifests.job("a", pods=5, annotations=least)).pod_sets()
    started = manifests.job(
        "a", pods=5, parallelism=2, annotations=least, pod={"nodeSelector": {"a": "b"}}
    )
    started["metadata"]["annotations"] = least | {
        keys.UNDO: read(batch.Job, started).undo_to(written)
    }
    (again,) = read(batch.Job, started).pod_sets()
    assert (again.count, again.template.whole_spec()) == (5, written.template.whole_spec())


@pytest.mark.parametrize(
    ("queue", "payer", "flavor"),
    [("team", "team", "b"), ("gone", "volcano:default", "volcano:nodes")],
)
def test_a_running_gang_is_charged_to_the_flavor_of_its_nodes_beyond_any_quota(
    queue, payer, flavor
):
    groups = [manifests.group(a={"cpu": 1}, b={"cpu": 1})]
    stored = [
        *(read(ResourceFlavor, manifests.flavor(n, nodeLabels={"pool": n})) for n in "ab"),
        read(ClusterQueue, manifests.cluster_queue(resourceGroups=groups)),
        read(LocalQueue, manifests.local_queue()),
    ]
    gang = Gang("1", "", "a", queue, (Role("worker", 3, Resources({"cpu": ONE})),))
    config, homes = read_queue_config(stored, QueueConfig(), Timing()), {"worker": Counter(node=2)}
    admission = running.as_it_runs(gang, homes, config, {"node": {"pool": "b"}})
    assert (admission.queue, admission.usage(gang)[flavor, "cpu"]) == (payer, 2 * ONE)


def test_an_autoscaler_is_named_unless_it_is_found_or_a_flavor_counts_on_it():
    scaler = deployment("autoscaling/cluster-autoscaler:v1")
    flavor = read(ResourceFlavor, {"metadata": {"annotations": {"muster/autoscaled": "true"}}})
    (finding,) = autoscalers.findings([scaler])
    assert "Deployment a" in finding.message
    assert autoscalers.findings([scaler], {"Karpenter"}) == [finding]
    assert autoscalers.findings([scaler], {"cluster-autoscaler"}) == []
    assert autoscalers.findings([scaler, flavor]) == autoscalers.findings([]) == []
