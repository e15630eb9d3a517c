"""Handing the fields of a Workload's status to the field managers with which Kueue writes them.

Kueue clears a field by leaving it out of a server-side apply. While another manager owns the field,
that either does nothing, or leaves a null that the API server refuses.
"""

import copy

from muster.api.k8s.meta import Json
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload

_STATUS = "f:status"
_SHARED = ("f:conditions", "f:admissionChecks")  # other controllers keep their entries in these


def handed_to_kueue(managed_fields: list[Json], ours: str) -> list[Json]:
    """A Workload's new `managedFields`. `ours` is muster's field manager.

    A field that is not shared is taken from anybody: muster's CRD makes it atomic, so a controller
    that has changed any part of it owns it all.
    """
    entries = copy.deepcopy(managed_fields)
    for entry in entries[:]:
        status = entry.get("fieldsV1", {}).get(_STATUS, {})
        for name in [*status]:
            if name == "." or (name in _SHARED and entry.get("manager") != ours):
                continue
            is_reclaimed = name == "f:reclaimablePods"
            manager = kueue.RECLAIMABLE_PODS_MANAGER if is_reclaimed else kueue.ADMISSION_MANAGER
            owned = {_STATUS: {name: status.pop(name)}}
            _add(_applied_by(manager, entries).setdefault("fieldsV1", {}), owned)
        if not status:  # an empty set would mean that it owns the status itself
            entry.get("fieldsV1", {}).pop(_STATUS, None)
    return entries


def _applied_by(manager: str, entries: list[Json]) -> Json:
    """The manager's entry, which is added if there is none."""
    identity = {"manager": manager, "operation": "Apply", "subresource": "status"}
    for entry in entries:
        if identity.items() <= entry.items():
            return entry
    entries.append(identity | {"apiVersion": Workload.API_VERSION, "fieldsType": "FieldsV1"})
    return entries[-1]


def _add(fields: Json, more: Json) -> None:
    for name, inner in more.items():
        _add(fields.setdefault(name, {}), inner)
