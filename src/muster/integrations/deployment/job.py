"""One pod of a queued Deployment."""

from msgspec import field

from muster.api.k8s.meta import Model, Object
from muster.api.k8s.pod import Pod
from muster.core.model.wait_reason import WaitReason
from muster.core.workload.info import Outcome
from muster.integrations.composed.job import ComposedJob, Parts
from muster.integrations.composed.key import JobKey
from muster.integrations.integration import Claim, NewPod
from muster.integrations.pods.single import SinglePod
from muster.integrations.serving import job as serving

FRAMEWORK = "deployment"
REVISION = "deployment.kubernetes.io/revision"


class RollingUpdate(Model):
    max_unavailable: int | str = "25%"


class Strategy(Model):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = field(default_factory=RollingUpdate)


class DeploymentSpec(Model):
    replicas: int = 1
    strategy: Strategy = field(default_factory=Strategy)


class Deployment(Object):
    API_VERSION = "apps/v1"
    KIND = "Deployment"
    PLURAL = "deployments"
    SHORT_NAMES = ("deploy",)

    spec: DeploymentSpec = field(default_factory=DeploymentSpec)

    def may_wait_for_itself(self) -> bool:
        """Whether a new pod may need the room of an old one, which stays until it is ready."""
        strategy, is_updated = (
            self.spec.strategy,
            self.metadata.annotations.get(REVISION, "1") != "1",
        )
        limit = strategy.rolling_update.max_unavailable
        is_rolled = is_updated and strategy.type == "RollingUpdate"
        return is_rolled and serving.allows_no_outage(limit, self.spec.replicas)


class ReplicaSet(Object):
    API_VERSION = "apps/v1"
    KIND = "ReplicaSet"
    PLURAL = "replicasets"


class Replica(serving.ServingJob, SinglePod):
    COMPOSITION = Deployment.KIND

    def outcome(self) -> Outcome | None:
        """How it exits when it is told to stop, as in a rollout, says nothing."""
        return None if self.is_cancelled() else super().outcome()

    def is_irreplaceable(self) -> bool:
        return False

    def workload_annotations(self) -> dict[str, str]:
        return ComposedJob.workload_annotations(self)

    def explained(self, reason: WaitReason) -> WaitReason:
        if not (isinstance(self.parent, Deployment) and self.parent.may_wait_for_itself()):
            return reason
        return serving.with_rollout_remedy(reason, "spec.strategy.rollingUpdate.maxUnavailable")


def claim(new: NewPod) -> Claim | None:
    match new.owners:
        case [ReplicaSet(), Deployment() as parent, *_]:
            return serving.claim_for(parent, FRAMEWORK)
    return None


def key_of(pod: Pod) -> JobKey | None:
    meta, parent = pod.metadata, serving.parent_name(pod, FRAMEWORK)
    return (
        JobKey(Replica.COMPOSITION, meta.namespace, meta.name, parent, meta.uid) if parent else None
    )


def compose(parts: Parts) -> Replica | None:
    return Replica.with_parents_labels(parts) if parts.pods else None
