"""Sending pods to the nodes that they were admitted to."""

import msgspec

from muster.core.gang import Assignment
from muster.formats.objects import Json
from muster.formats.selectors import Toleration

STEERED_FIELDS = ("nodeSelector", "tolerations")


def steer(pod_spec: Json, assignment: Assignment) -> Json:
    """A copy of the spec, in which only `STEERED_FIELDS` differ."""
    steered = dict(pod_spec)
    if assignment.node_labels:
        steered["nodeSelector"] = {**(pod_spec.get("nodeSelector") or {}), **assignment.node_labels}
    own = pod_spec.get("tolerations") or []
    had = {toleration.read() for toleration in msgspec.convert(own, list[Toleration])}
    if added := [Toleration.render(each) for each in assignment.tolerations if each not in had]:
        steered["tolerations"] = own + msgspec.to_builtins(added)
    return steered
