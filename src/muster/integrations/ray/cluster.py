"""The RayCluster. It never ends, so it holds its quota until it is deleted, held or evicted."""

from collections.abc import Iterable, Mapping

from msgspec import field

from muster.api.k8s.conditions import true_condition
from muster.api.k8s.memo import per_version
from muster.api.k8s.patch import Patch
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import PodSet
from muster.api.podspec.pod_info import role_of
from muster.core.model.ranks import RankLabel
from muster.integrations.ray import spec as ray
from muster.integrations.suspended.job import Ending, Path, SuspendedJob, decode_spec
from muster.integrations.suspended.marks import markable


class RayKind(SuspendedJob, kw_only=True):
    """What a RayCluster and a RayJob have in common."""

    API_VERSION = "ray.io/v1"
    CONTROLLER = "ray.io/kuberay-operator"

    def cluster_spec(self) -> ray.ClusterSpec:
        """As its user wrote it. Raises `BadField`."""
        raise NotImplementedError

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        return self.cluster_spec().rank_labels(role)

    def vital_roles(self) -> frozenset[str]:
        return frozenset({ray.HEAD, ray.SUBMITTER})

    def stray_pods(self, pods: Iterable[Pod]) -> list[Pod]:
        """Muster never runs Ray itself."""
        return []

    def rank_of(self, pod: Pod) -> str:
        """KubeRay need not number the workers."""
        return role if (role := role_of(pod)) in self.vital_roles() else ""


class RayCluster(RayKind, kw_only=True):
    KIND = "RayCluster"
    PLURAL = "rayclusters"
    TEMPLATES = ray.TEMPLATES

    status: ray.ClusterStatus = field(default_factory=ray.ClusterStatus)

    def template_paths(self) -> Mapping[str, Path]:
        return decode_spec(self.spec, ray.ClusterSpec).template_paths()

    @per_version
    def pod_sets(self) -> tuple[PodSet, ...]:
        return markable(self.cluster_spec().pod_sets())

    @per_version
    def cluster_spec(self) -> ray.ClusterSpec:
        return self.read_spec(ray.ClusterSpec)

    def is_elastic(self) -> bool:
        return self.asks_to_be_elastic() or self.spec.get("enableInTreeAutoscaling") is True

    def reset(self) -> Patch:
        """Its work is lost, and the autoscaler may have asked for more than the queue can give."""
        spec = self.as_written()
        if spec.get("enableInTreeAutoscaling") and (groups := spec.get("workerGroupSpecs")):
            least = [group | {"replicas": group.get("minReplicas", 0)} for group in groups]
            spec = spec | {"workerGroupSpecs": least}
        return self._with(spec, None)

    def has_independent_pods(self) -> bool:
        return True

    def is_ready(self) -> bool:
        return self.status.is_ready

    def create_refusal(self) -> str:
        return self.status.create_refusal

    def has_stopped(self) -> bool:
        is_suspending = true_condition(self.status.conditions, "RayClusterSuspending")
        return not (self.status.is_ready or is_suspending)

    def ending(self) -> Ending | None:
        return None
