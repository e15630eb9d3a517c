"""The spec of a Ray cluster, and the pods that KubeRay makes of it."""

from collections.abc import Iterator

from msgspec import field

from muster.api.errors import BadField, abridged
from muster.api.k8s.conditions import Condition, true_condition
from muster.api.k8s.meta import Json, Model
from muster.api.k8s.pod import Template
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import PodSet
from muster.core.model.ranks import RankLabel
from muster.integrations.suspended.job import Path

HEAD, SUBMITTER = "head", "submitter"
REPLICA_INDEX, HOST_INDEX = "ray.io/worker-group-replica-index", "ray.io/replica-host-index"
# CEL for the templates of the cluster at `{spec}`.
TEMPLATES = (
    "[{spec}.headGroupSpec.template] + {spec}.?workerGroupSpecs.orValue([]).map(g, g.template)"
)
# What KubeRay gives the containers that it adds.
_AUTOSCALER = {part: {"cpu": "500m", "memory": "512Mi"} for part in ("requests", "limits")}
_SUBMITTER = {
    "requests": {"cpu": "500m", "memory": "200Mi"},
    "limits": {"cpu": "1", "memory": "1Gi"},
}


class HeadGroup(Model):
    template: Template = field(default_factory=Template)


class WorkerGroup(Model):
    group_name: str = ""
    template: Template = field(default_factory=Template)
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int = kueue.INT32_MAX
    num_of_hosts: int = 1
    suspend: bool = False

    @property
    def role(self) -> str:
        return self.group_name.lower()

    def rank_labels(self) -> tuple[RankLabel, ...]:
        """KubeRay sets them unless its feature gate `RayMultiHostIndexing` is off."""
        if (hosts := self.num_of_hosts) <= 1:
            return (RankLabel(REPLICA_INDEX),)
        return RankLabel(REPLICA_INDEX, step=hosts), RankLabel(HOST_INDEX, period=hosts)

    def pods(self, replicas: int) -> int:
        """KubeRay keeps a group within its bounds, whatever `replicas` says."""
        kept = min(replicas, self.max_replicas)
        kept = self.min_replicas if replicas < self.min_replicas else kept
        return 0 if self.suspend else max(kept, 0) * max(self.num_of_hosts, 1)


class AutoscalerOptions(Model):
    resources: Json | None = None


class ClusterSpec(Model):
    head_group_spec: HeadGroup = field(default_factory=HeadGroup)
    worker_group_specs: tuple[WorkerGroup, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: AutoscalerOptions = field(default_factory=AutoscalerOptions)

    def template_paths(self) -> dict[str, Path]:
        paths: dict[str, Path] = {HEAD: ("headGroupSpec", "template")}
        for index, group in enumerate(self.worker_group_specs):
            paths[group.role] = ("workerGroupSpecs", index, "template")
        return paths

    def pod_sets(self, *, with_submitter: bool = False) -> Iterator[PodSet]:
        """The head's pod has the containers that KubeRay adds to it."""
        self._check_names()
        added = [self.submitter()] * with_submitter
        if self.enable_in_tree_autoscaling:
            resources = self.autoscaler_options.resources
            added.insert(0, self._container("autoscaler", resources or _AUTOSCALER))
        head = self.head_group_spec.template
        if added:
            spec = head.whole_spec()
            head = head.with_spec(spec | {"containers": [*spec["containers"], *added]})
        yield PodSet(head, HEAD, 1)
        for group in self.worker_group_specs:
            yield PodSet(group.template, group.role, group.pods(group.replicas))

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        return next((g.rank_labels() for g in self.worker_group_specs if g.role == role), ())

    def submitter(self) -> Json:
        """The container that submits a RayJob, if the job has no template for it."""
        return self._container("ray-job-submitter", _SUBMITTER)

    def _container(self, name: str, resources: Json) -> Json:
        head = self.head_group_spec.template
        if not head.pod_spec().containers:
            raise BadField("its headGroupSpec.template has no container; add Ray's")
        image = head.whole_spec()["containers"][0].get("image", "")
        return {"name": name, "image": image, "resources": resources}

    def _check_names(self) -> None:
        taken = {HEAD, SUBMITTER, ""}
        for index, group in enumerate(self.worker_group_specs):
            if group.role in taken:
                raise BadField(
                    f"its workerGroupSpecs[{index}].groupName is {abridged(group.group_name)!r};"
                    f" give each group a name of its own, other than {HEAD} and {SUBMITTER}"
                )
            taken.add(group.role)


class ClusterStatus(Model):
    state: str = ""
    conditions: tuple[Condition, ...] = ()

    @property
    def is_ready(self) -> bool:
        """It stays so from when all its pods first run, until it is suspended."""
        return self.state == "ready"

    @property
    def create_refusal(self) -> str:
        failure = true_condition(self.conditions, "ReplicaFailure")
        if failure and failure.reason in ("FailedCreateHeadPod", "FailedCreateWorkerPod"):
            return failure.message or failure.reason
        return ""
