"""Muster's side of a case: its own readers, scheduler and pins, with no controller around them."""

from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.api.podspec.inject import inject_placement
from muster.api.podspec.pod_info import read_pod_info
from muster.core.lifecycle.state import ReplicaId
from muster.core.model.admission import Admission, Assignment
from muster.core.model.queues import Flavor, LocalQueue
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitCode
from muster.core.placement.pod_assignments import pod_assignments
from muster.core.placement.pod_info import PodInfo
from muster.core.workload.info import Owner
from muster.integrations.batch import job as batch
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.volcano.job import job as volcano
from muster.integrations.workload import builder
from muster.integrations.workload.reader import read_workload
from tests.core.harness import SchedulerHarness, queue
from tests.core.placement.oracle import Oracle
from tests.differential.topology_cases import Requests
from tests.support.manifests import GPU

DEFAULTS = PodDefaults()
AMPLE = dict.fromkeys(("cpu", "memory", GPU), 2**50)
NO_ROOM = (WaitCode.NODES, WaitCode.NO_NODE, WaitCode.NO_FLAVOR)


def decode(manifest, model):
    return msgspec.json.decode(msgspec.json.encode(manifest), type=model)


@dataclass
class Case:
    job: GenericJob
    flavor: Flavor
    admission: Admission | None
    drafts: dict[ReplicaId, dict]  # each pod, before muster places it
    oracle: Oracle  # in which each pod is a role of its own, named as the pod is
    requests: Requests

    def name(self, replica):
        return f"{self.job.metadata.name}-{replica.role}-{replica.rank}"

    def is_close(self, placement):
        """Whether pods on these nodes meet the job's topology requests."""
        nodes = dict(placement)
        labels = {each: self.oracle.nodes[nodes[self.name(each)]].labels for each in self.drafts}
        return self.requests.are_met(labels)

    def unpinned(self):
        """The pods, on no node. Those that request anything are on the flavor."""
        labels, tolerations = self.flavor.node_labels, self.flavor.tolerations
        flavor = Assignment("", 1, {}, Resources(), labels, tolerations)
        return [
            draft | {"spec": inject_placement(draft["spec"], flavor)}
            if _as_role(draft, "").requests
            else draft
            for draft in self.drafts.values()
        ]

    def assignments(self):
        """Each pod's own. The last rank asks first, so that none gets its node by chance."""
        shares = {}
        for each in self.admission.assignments:
            ranks = {pod: pod.rank for pod in reversed(self.drafts) if pod.role == each.role}
            shares |= pod_assignments(each, each.nodes, (), ranks)
        return shares


def plan(manifest, flavor, requests, nodes, pods):
    """What muster decides for a job, on these nodes and beside these pods."""
    job = decode(manifest, batch.Job if manifest["apiVersion"] == "batch/v1" else volcano.Job)
    namespace, others = job.metadata.namespace, list(map(read_pod_info, pods))
    nodes = {node.metadata.name: node.read() for node in nodes}
    muster = SchedulerHarness(
        queue("q", {"any": AMPLE}), flavor, topologies={"net": requests.topology}
    )
    muster.configure(replace(muster.config, local_queues={(namespace, "q"): LocalQueue("q")}))
    for name, node in nodes.items():
        muster.cluster.set_node(name, node)
    for n, pod in enumerate(others):
        muster.cluster.set_pod(str(n), pod)
    workload = decode(builder.create(job, DEFAULTS), Workload)
    info = read_workload(workload, Owner.JOB, job, DEFAULTS, now=0)
    assert not info.invalid_reason, info.invalid_reason
    muster.write(info, gang=requests.added_to(info.gang))
    admission = muster.schedule().infos[info.gang.uid].admission
    assert admission or muster.reason(info.gang.uid).code in NO_ROOM, muster.reason(info.gang.uid)
    case = Case(job, flavor, admission, dict(_drafts(job)), None, requests)
    for replica, draft in case.drafts.items():
        draft["metadata"]["name"] = case.name(replica)
    case.oracle = Oracle(nodes, others, [_as_role(each, namespace) for each in case.unpinned()])
    return case


def _drafts(job):
    for pod_set in job.pod_sets():
        for replica in (ReplicaId(pod_set.name, rank) for rank in range(pod_set.count)):
            if isinstance(job, ManagedJob):
                yield replica, job.pod_builder(job.state())(replica)
            else:
                labels = pod_set.template.metadata.labels | {batch.INDEX: str(replica.rank)}
                yield (
                    replica,
                    {"metadata": {"labels": labels}, "spec": pod_set.template.whole_spec()},
                )


def _as_role(draft, namespace):
    pod = decode(draft, Pod)
    role = DEFAULTS.read(namespace, pod.spec, pod.metadata.labels)
    return PodInfo(
        namespace, role.requests, "", role.labels, role.constraints, role=pod.metadata.name
    )
