"""A pod that is a job by itself, whoever owns it."""

from msgspec.structs import replace

from muster.api.k8s.meta import OwnerReference
from muster.api.k8s.pod import Pod
from muster.core.workload.info import Outcome
from muster.integrations.composed.composition import Composition
from muster.integrations.composed.job import ComposedJob
from muster.integrations.composed.key import JobKey
from muster.integrations.composed.roles import only_role


class SinglePod(ComposedJob):
    API_VERSION = Pod.API_VERSION
    KIND = COMPOSITION = Pod.KIND
    PLURAL = Pod.PLURAL

    def total(self) -> int:
        return 1

    def outcome(self) -> Outcome | None:
        has_ended = any(pod.ended for pod in self.pods)
        return super().outcome() or (Outcome.FAILED if has_ended else None)

    def is_cancelled(self) -> bool:
        return self.pods[0].metadata.deleting

    def wait_reason(self) -> None:
        """It is never incomplete."""

    def stated_time(self) -> float | None:
        return self.pods[0].spec.active_deadline_seconds

    def is_irreplaceable(self) -> bool:
        return True

    def reference(self) -> OwnerReference:
        return OwnerReference(self.API_VERSION, self.KIND, self.metadata.name, self.metadata.uid)

    def workload_annotations(self) -> dict[str, str]:
        return {}

    def workload_owners(self) -> tuple[OwnerReference, ...]:
        return (replace(self.reference(), controller=True),)


def _key_of(pod: Pod) -> JobKey:
    meta = pod.metadata
    return JobKey(SinglePod.COMPOSITION, meta.namespace, meta.name, uid=meta.uid)


COMPOSITION = Composition(
    kind=SinglePod, key_of=_key_of, compose=SinglePod.of, role_of=only_role, is_fallback=True
)
