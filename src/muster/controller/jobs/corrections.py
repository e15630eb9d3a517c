"""Comparing an admitted job's real pods with those that were expected of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial, reduce

from msgspec.structs import replace

from muster import keys
from muster.api.k8s.patch import conditional
from muster.api.k8s.pod import Pod, PodSpec, Template
from muster.api.kueue.workload import Workload
from muster.api.podspec.inject import pinned_node, without_flavors
from muster.api.podspec.pod_info import role_of
from muster.api.podspec.shape import ExpectedPod, PodShape, PodSize
from muster.controller.operation import Operation
from muster.controller.state.manager import Manager
from muster.core.model.admission import Assignment
from muster.core.model.gang import PodControl, Role
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitCode
from muster.core.placement.pod_info import PodInfo
from muster.core.workload.info import Readiness, WorkloadInfo
from muster.core.workload.observed import Observed
from muster.integrations.workload.topology import stored_assignments


class Corrections:
    def __init__(self, manager: Manager) -> None:
        self._informers = manager.informers
        self._writer = manager.writer
        self._shapes = manager.workloads.shapes
        self._cluster = manager.workloads.scheduler.cache.cluster

    def follow_pods(self, info: WorkloadInfo) -> bool:
        """Returns whether anything was corrected, so that the scheduler has to run again."""
        gang, on_record = info.gang, self._cluster.pods()
        if not (gang.resizable and info.admission and info.charged) or info.is_leaving:
            return False
        by_role = defaultdict[str, list[Pod]](list)
        for pod in self._informers.pods_by_job[gang.job]:
            if pod.metadata.uid in on_record:
                by_role[role_of(pod)].append(pod)
        if not by_role:
            return False
        (workload,) = self._informers.workloads_by_uid[gang.uid]
        expected = self._shapes.expected(workload)
        templates = {each.name: each.template for each in workload.spec.pod_sets}
        assignments, corrected = {each.role: each for each in info.admission.assignments}, False
        job, domains = self._informers.job(gang.job), stored_assignments(workload)
        # Pods that have run for long may be from before a change of the site's webhooks.
        are_new = info.readiness is Readiness.STARTING
        for role in (r for r in gang.roles if r.name in by_role and r.name in assignments):
            pods, known = by_role[role.name], expected.get(role.name)
            if known is None:
                continue
            size = _real_size(role, [on_record[pod.metadata.uid] for pod in pods], known)
            if gang.control is PodControl.COMPOSED:
                size = PodSize(size.requests, role.quota_usage)
            template, level = templates[role.name], job.exclusive_level(role.name) if job else ""
            if level:
                pods = [_as_planned(pod, known, template, level) for pod in pods]
            levels = domains[role.name].levels if role.name in domains else ()
            shape = _real_shape(pods, known, template, assignments[role.name], levels)
            if shape or size != (known.size or PodSize(role.requests, role.quota_usage)):
                self._shapes.correct(gang.uid, role.name, shape, size, lasting=are_new)
                corrected = True
            elif known.size is None:
                self._shapes.keep_size(gang.uid, role.name, size)
        return corrected

    def operations(self, workload: Workload, info: WorkloadInfo) -> Iterator[Operation]:
        if self.follow_pods(info):
            yield Operation.in_memory("FollowPods")  # the scheduler runs before the next operation
        text = self._shapes.annotation(workload)
        if text != workload.metadata.annotations.get(keys.REAL_PODS) and not info.finished:
            patch = conditional(workload, {"metadata": {"annotations": {keys.REAL_PODS: text}}})
            yield Operation("StoreRealPods", partial(self._writer.patch, workload, patch))

    def follow_refusal(self, observed: Observed) -> None:
        """A sweep runs on without its refused pods, once a dry run has been refused too."""
        info, job, refusal = observed.workload, observed.job, observed.create_refusal
        if not (info and job and refusal and refusal.code is WaitCode.REFUSED):
            return
        is_short = job.independent_pods and observed.pods.total < sum(job.needs.values())
        has_begun = info.readiness is not Readiness.STARTING
        if is_short and has_begun and not self._shapes.is_refused(info.gang.uid):
            self._shapes.confirm_refusal(info.gang.uid)


def _real_size(role: Role, pods: Sequence[PodInfo], known: ExpectedPod) -> PodSize:
    """The largest pod counts for all. Until all exist, that may be one that is yet to come."""
    sizes = {PodSize(pod.requests, pod.quota_usage) for pod in pods}
    if len(pods) < role.count:
        sizes.add(known.size or PodSize(role.requests, role.quota_usage))
    requests = reduce(Resources.at_least, (each.requests for each in sizes))
    amounts = reduce(Resources.at_least, (each.quota_usage.amounts for each in sizes))
    return PodSize(requests, replace(pods[0].quota_usage, amounts=amounts))


def _as_planned(pod: Pod, known: ExpectedPod, template: Template, level: str) -> Pod:
    """Without what keeps it in its leader's domain, which says nothing of the role's other pods."""
    planned = known.shape.spec if known.shape else template.pod_spec()
    own, selector = planned.node_selector or {}, pod.spec.node_selector or {}
    kept = {key: value for key, value in selector.items() if key != level or key in own}
    return replace(pod, spec=replace(pod.spec, node_selector=kept, affinity=planned.affinity))


def _real_shape(
    pods: Sequence[Pod],
    known: ExpectedPod,
    template: Template,
    assignment: Assignment,
    levels: Sequence[str],
) -> PodShape | None:
    """The shape that an unbound pod shows, if it must go elsewhere than was expected.

    `levels` are the labels by which a pod is given its domain.
    """
    spec, labels = (known.shape.spec, known.shape.labels) if known.shape else (None, {})
    if gated := next((pod.spec for pod in pods if pod.spec.is_gated), None):
        # Its flavors must not be taken for its own, or the next admission could have no others.
        gated = without_flavors(gated, assignment, spec or template.pod_spec())
        differs = spec is None or _where(gated) != _where(spec)
        return PodShape(replace(gated, scheduling_gates=()), labels) if differs else None
    # Of a pod that muster created, only the node selector and claims can be told from its own part.
    if spec and (pinned := next(filter(pinned_node, pods), None)):
        own = spec.node_selector or {}
        selector = (pinned.spec.node_selector or {}).items()
        explained = {*own, *assignment.node_labels, *levels}
        added = {key: value for key, value in selector if key not in explained}
        if added or (pinned.spec.resource_claims != spec.resource_claims):
            real = replace(spec, resource_claims=pinned.spec.resource_claims)
            return PodShape(replace(real, node_selector=own | added), labels)
    return None


def _where(spec: PodSpec) -> object:
    selector, tolerations = spec.node_selector or {}, frozenset(t.read() for t in spec.tolerations)
    return (
        selector,
        spec.affinity,
        tolerations,
        spec.topology_spread_constraints,
        spec.resource_claims,
    )
