"""Editing a pod spec so that its pods go to the flavors and nodes that they were admitted to."""

import msgspec

from muster.api.k8s.meta import Json
from muster.api.k8s.selectors import Toleration
from muster.core.model.admission import Assignment, Pin
from muster.core.model.constraints import HOSTNAME

INJECTED_FIELDS = ("nodeSelector", "tolerations", "affinity")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def inject_placement(pod_spec: Json, assignment: Assignment) -> Json:
    """A copy of the spec, in which only `INJECTED_FIELDS` differ."""
    injected = dict(pod_spec)
    if assignment.node_labels:
        injected["nodeSelector"] = {
            **(pod_spec.get("nodeSelector") or {}),
            **assignment.node_labels,
        }
    own = pod_spec.get("tolerations") or []
    present = {toleration.read() for toleration in msgspec.convert(own, list[Toleration])}
    if added := [Toleration.render(each) for each in assignment.tolerations if each not in present]:
        injected["tolerations"] = own + msgspec.to_builtins(added)
    if assignment.pin is not Pin.NONE and assignment.nodes:
        affinity = pod_spec.get("affinity") or {}
        injected["affinity"] = affinity | {
            "nodeAffinity": _pinned(affinity.get("nodeAffinity") or {}, assignment)
        }
    return injected


def _pinned(node_affinity: Json, assignment: Assignment) -> Json:
    """Replace the required node affinity. The assigned nodes are known to satisfy it already."""
    *full, last = assignment.nodes
    pinned = node_affinity | {
        _REQUIRED: {"nodeSelectorTerms": _terms([*full, last], assignment.pin)}
    }
    # Only the last node has room to spare. kube-scheduler spreads pods, and would put more than was
    # assigned on that one, so the others are preferred.
    preferred = [{"weight": 100, "preference": term} for term in _terms(full, assignment.pin)]
    if preferred:
        pinned[_PREFERRED] = [*(node_affinity.get(_PREFERRED) or ()), *preferred]
    return pinned


def _terms(nodes: list[str], pin: Pin) -> list[Json]:
    if pin is Pin.HOSTNAME and nodes:
        return [{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": nodes}]}]
    return [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [n]}]} for n in nodes
    ]
