"""The HorizontalPodAutoscaler of an elastic job, which sets its Workers through `/scale`."""

from collections.abc import Sequence

from muster.api.k8s.meta import Json, Object
from muster.integrations.managed.job import Dependent

PLURAL = "horizontalpodautoscalers"
RESOURCE = f"{PLURAL}.autoscaling"


def autoscaler(job: Object, least: int, most: int, metrics: Sequence[Json]) -> Dependent:
    """With no `metrics` it is deleted, if an earlier spec had some."""
    target = {"apiVersion": job.API_VERSION, "kind": job.KIND, "name": job.metadata.name}
    body = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": job.metadata.name},
        "spec": {
            "scaleTargetRef": target,
            "minReplicas": least,
            "maxReplicas": most,
            "metrics": metrics,
        },
    }
    return Dependent(PLURAL, body, optional=True, unwanted=not metrics)
