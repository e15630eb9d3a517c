"""`flow.volcano.sh/v1alpha1` JobTemplates, and the patches that a JobFlow makes to them."""

from typing import Any

from msgspec import field

from muster.api.k8s.meta import Json, Model, Object
from muster.api.kueue import constants as kueue
from muster.integrations.volcano.flows.parent import JobReader
from muster.integrations.volcano.job.job import Job

API_VERSION = "flow.volcano.sh/v1alpha1"
# A template has no metadata for its Jobs, so these go from the template and the flow themselves.
PASSED_ON = (kueue.QUEUE, kueue.PRIORITY_CLASS, kueue.TIME_LIMIT)
# The lists whose items are matched, with the fields that identify an item. Others are replaced.
_MERGED_BY = {
    **dict.fromkeys(("tasks", "containers", "initContainers", "env"), ("name",)),
    "volumes": ("name", "mountPath"),  # a pod's have the first, and a Job's the second
    "volumeMounts": ("mountPath",),
    "ports": ("containerPort",),
    "tolerations": ("key",),
    "hostAliases": ("ip",),
}
_PATCHED_IN_PART = ("tasks", "containers", "initContainers")
_REPLACED_WHOLE = ("affinity", "securityContext", "livenessProbe", "readinessProbe", "startupProbe")


class JobTemplateStatus(Model):
    job_depends_on_list: tuple[str, ...] = ()  # the Jobs that were made from it


class JobTemplate(Object, kw_only=True):
    API_VERSION = API_VERSION
    KIND = "JobTemplate"
    PLURAL = "jobtemplates"
    VERSIONS = ("v1alpha1",)
    SHORT_NAMES = ("jt",)

    spec: Json = field(default_factory=dict)
    status: JobTemplateStatus = field(default_factory=JobTemplateStatus)

    def sample_job(self, read: JobReader) -> Job:
        """Raises `BadField`."""
        metadata = {"name": self.metadata.name, "namespace": self.metadata.namespace}
        return read({"metadata": metadata | {"labels": passed_on(self)}, "spec": self.spec})


def passed_on(stored: Object) -> dict[str, str]:
    return {key: value for key, value in stored.metadata.labels.items() if key in PASSED_ON}


def patched(spec: Json, patch: Json) -> Json:
    return spec | {name: _patched(name, spec.get(name), new) for name, new in patch.items()}


def _patched(name: str, old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict) and name not in _REPLACED_WHOLE:
        return patched(old, new)
    if name not in _MERGED_BY or not (_are_objects(old) and _are_objects(new)):
        return new
    items = list(old)
    places = {_identity(name, item): place for place, item in enumerate(old)}
    for position, item in enumerate(new):
        is_unnamed_task = name == "tasks" and "name" not in item
        place = position if is_unnamed_task else places.get(_identity(name, item), len(old))
        if place >= len(old):
            items.append(item)
        else:
            items[place] = patched(items[place], item) if name in _PATCHED_IN_PART else item
    return items


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _identity(name: str, item: Json) -> tuple[str, ...]:
    return tuple(str(item.get(key)) for key in _MERGED_BY[name])
