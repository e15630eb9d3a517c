"""The Events in which an autoscaler says that it adds no node for a pod.

A tenant can write any Event in its own namespace. So an Event can only end a wait for new nodes,
and only for a pod of that namespace. Nothing is granted or prolonged by one.
"""

from muster.api.autoscalers import cluster_autoscaler, karpenter
from muster.api.k8s.event import Event

LONGEST_TEXT = 500


class AutoscalerEvent(Event):
    def refusal(self) -> str:
        """Its words, if it is a refusal. A later Event of the same autoscaler overrides it."""
        return self.message[:LONGEST_TEXT].rstrip(": ") or self.reason


class ClusterAutoscalerEvent(AutoscalerEvent):
    """`NotTriggerScaleUp` or `TriggeredScaleUp`."""

    SELECTOR = "source=cluster-autoscaler,involvedObject.kind=Pod"

    def refusal(self) -> str:
        return super().refusal() if self.reason == "NotTriggerScaleUp" else ""


class KarpenterEvent(AutoscalerEvent):
    """It shares its reason with kube-scheduler's, and its source depends on who runs Karpenter."""

    SELECTOR = "reason=FailedScheduling,source!=default-scheduler"

    def refusal(self) -> str:
        return super().refusal() if self.message.startswith("Failed to schedule pod") else ""


EVENT_KINDS: dict[str, type[AutoscalerEvent]] = {
    cluster_autoscaler.NAME: ClusterAutoscalerEvent,
    karpenter.NAME: KarpenterEvent,
}
