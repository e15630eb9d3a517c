"""`flow.volcano.sh/v1alpha1` JobTemplates, and the patches that a JobFlow makes to them."""

from msgspec import field

from muster.api.k8s.meta import Json, Model, Object
from muster.api.k8s.strategic_merge import Strategy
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
_REPLACED_WHOLE = {
    *_MERGED_BY.keys() - {"tasks", "containers", "initContainers"},
    *("affinity", "securityContext", "livenessProbe", "readinessProbe", "startupProbe"),
}
patched = Strategy(_MERGED_BY, _REPLACED_WHOLE, by_position=("tasks",)).merged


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
