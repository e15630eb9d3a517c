"""Reading a training job as the training operator and Kueue left it."""

from muster.api.k8s.meta import Json, seconds
from muster.api.k8s.patch import difference
from muster.api.kueue.check_reader import NO_KEYS, added_keys
from muster.api.kueue.workload import Workload
from muster.api.podspec.inject import INJECTED_FIELDS
from muster.core.lifecycle.state import Ending, JobState
from muster.integrations.kubeflow.status import JobStatus

_ENDINGS = {"Succeeded": Ending.COMPLETED, "Failed": Ending.FAILED}


def found_state(status: JobStatus) -> JobState:
    return JobState(
        ending=next((ending for name, ending in _ENDINGS.items() if status.holds(name)), None),
        started_at=seconds(status.start_time) or None,
        ended_at=seconds(status.completion_time) or None,
    )


def undo_injection(roles: Json, workload: Workload) -> Json:
    """Remove what Kueue injected into these replica specs, in place, and return the merge patch."""
    written = {each.name: each.template.whole_spec() for each in workload.spec.pod_sets}
    patch: Json = {}
    by_checks = added_keys(workload)
    for title, role in roles.items():
        spec = role["template"]["spec"]
        original = written.get(title.lower(), spec)
        undone = {name: original.get(name) for name in INJECTED_FIELDS}
        if changes := difference({name: spec.get(name) for name in INJECTED_FIELDS}, undone):
            patch[title] = {"template": {"spec": changes}}
            spec.update(undone)
        for part, added in by_checks.get(title.lower(), NO_KEYS)._asdict().items():
            entries = (role["template"].get("metadata") or {}).get(part) or {}
            if removed := {key: None for key in added if entries.pop(key, None) is not None}:
                template = patch.setdefault(title, {"template": {}})["template"]
                template.setdefault("metadata", {})[part] = removed
    return patch
