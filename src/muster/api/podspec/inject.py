"""Editing a pod spec so that its pods go to the flavors and nodes that they were admitted to."""

import msgspec

from muster import keys
from muster.api.k8s.meta import Json
from muster.api.k8s.patch import Patch, conditional, difference
from muster.api.k8s.pod import Pod, PodSpec
from muster.api.k8s.selectors import REQUIRED, Toleration
from muster.api.kueue.constants import TOPOLOGY_GATE
from muster.core.model.admission import Assignment, Pin

INJECTED_FIELDS = ("nodeSelector", "tolerations", "affinity", "schedulingGates")
_MET_BY_PLAN = ("minDomains", "nodeAffinityPolicy")


def with_gate(pod_spec: Json, gate: str = keys.GATE) -> Json:
    gates, ours = pod_spec.get("schedulingGates") or [], {"name": gate}
    return pod_spec if ours in gates else pod_spec | {"schedulingGates": [*gates, ours]}


def with_node_as_affinity(pod_spec: Json) -> Json:
    """The API server refuses a pod that has both a `nodeName` and a gate."""
    if not (node := pod_spec.get("nodeName")):
        return pod_spec
    affinity = pod_spec.get("affinity") or {}
    pinned = affinity | {"nodeAffinity": _pinned(affinity.get("nodeAffinity") or {}, node)}
    return {k: v for k, v in pod_spec.items() if k != "nodeName"} | {"affinity": pinned}


def for_kube_scheduler(pod_spec: Json) -> Json:
    """Muster stands in for Volcano's scheduler, so nothing else would bind the pod."""
    return dict(item for item in pod_spec.items() if item != ("schedulerName", "volcano"))


def with_flavors(pod_spec: Json, assignment: Assignment) -> Json:
    """A template's spec with the flavors' selector and tolerations, where it has none of its own.

    Either is one value to a server-side apply, so adding to the user's would take it from them.
    """
    return inject_placement(pod_spec, assignment.unpinned()) | {
        name: value for name, value in pod_spec.items() if value
    }


def without_flavors(spec: PodSpec, assignment: Assignment, before: PodSpec) -> PodSpec:
    """The inverse of `with_flavors`, for a real pod. What `before` has too stays."""
    added = {*assignment.tolerations} - {each.read() for each in before.tolerations}
    selector = {
        key: value
        for key, value in (spec.node_selector or {}).items()
        if key in (before.node_selector or ()) or key not in assignment.node_labels
    }
    tolerations = tuple(each for each in spec.tolerations if each.read() not in added)
    return msgspec.structs.replace(spec, node_selector=selector or None, tolerations=tolerations)


def ungate(pod: Pod, assignment: Assignment, attempt: int | None = None) -> Patch:
    """The patch that places a gated pod, and lets kube-scheduler have it."""
    before = msgspec.to_builtins(pod.spec)
    spec = difference(before, inject_placement(before, assignment))
    spec["schedulingGates"] = [{"name": name} for name in pod.spec.other_gates] or None
    annotations = pin_annotation(assignment) | ({keys.ATTEMPT: str(attempt)} if attempt else {})
    metadata = with_update({"annotations": annotations}, assignment)
    return conditional(pod, {"metadata": metadata, "spec": spec})


def with_update(metadata: Json, assignment: Assignment) -> Json:
    """A pod's metadata with what the admission checks add to it."""
    if (update := assignment.update) is None:
        return metadata
    return metadata | {
        "labels": {**update.labels, **metadata.get("labels", {})},
        "annotations": {**update.annotations, **metadata.get("annotations", {})},
    }


def pin_annotation(assignment: Assignment) -> dict[str, str]:
    return {keys.NODE: next(iter(assignment.nodes))} if assignment.pin is not Pin.NONE else {}


def pinned_node(pod: Pod) -> str:
    """The node that a pod is pinned to, until it is bound. Empty for any other pod."""
    is_unbound = pod.live and not pod.spec.node_name and not pod.spec.is_gated
    return pod.metadata.annotations.get(keys.NODE, "") if is_unbound else ""


def inject_placement(pod_spec: Json, assignment: Assignment) -> Json:
    """A copy of one pod's spec, with its flavors, and its node if the assignment is pinned."""
    injected = dict(pod_spec)
    if assignment.node_labels:
        injected["nodeSelector"] = {
            **(pod_spec.get("nodeSelector") or {}),
            **assignment.node_labels,
        }
    own = pod_spec.get("tolerations") or []
    present = {toleration.read() for toleration in msgspec.convert(own, list[Toleration])}
    if added := [Toleration.render(each) for each in assignment.tolerations if each not in present]:
        injected["tolerations"] = [*own, *msgspec.to_builtins(added)]
    if assignment.pin is not Pin.NONE:
        affinity, (node,) = pod_spec.get("affinity") or {}, assignment.nodes
        pinned = _pinned(affinity.get("nodeAffinity") or {}, node)
        injected["affinity"] = affinity | {"nodeAffinity": pinned}
    return injected


def inject_into_own_pod(pod_spec: Json, assignment: Assignment) -> Json:
    """As `inject_placement`, for a pod that muster creates, whose spread it can edit too.

    The plan has met the spread. Of a pinned pod, kube-scheduler would find one domain, and so too
    few for `minDomains`; or it would make the pods wait for each other, perhaps in a circle.
    """
    injected = inject_placement(pod_spec, assignment)
    if gates := pod_spec.get("schedulingGates"):  # a copy of a job that Kueue started has its gate
        injected["schedulingGates"] = [each for each in gates if each != {"name": TOPOLOGY_GATE}]
    if assignment.pin is not Pin.NONE and (spreads := pod_spec.get("topologySpreadConstraints")):
        injected["topologySpreadConstraints"] = [
            {name: value for name, value in each.items() if name not in _MET_BY_PLAN}
            for each in spreads
        ]
    return injected


def _pinned(node_affinity: Json, node: str) -> Json:
    """Narrow each required term to one node. The API server lets a gated pod gain only that way."""
    pin = {"key": "metadata.name", "operator": "In", "values": [node]}
    terms = (node_affinity.get(REQUIRED) or {}).get("nodeSelectorTerms") or [{}]
    narrowed = [term | {"matchFields": [*(term.get("matchFields") or ()), pin]} for term in terms]
    return node_affinity | {REQUIRED: {"nodeSelectorTerms": narrowed}}
