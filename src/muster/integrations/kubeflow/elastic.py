"""Jobs with an `elasticPolicy`, whose launchers regroup when a worker comes or goes."""

from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.meta import Model
from muster.api.kueue.workload import Count, Positive
from muster.core.lifecycle.policy import JobPolicy, PodThreshold
from muster.integrations.kubeflow.job import TrainingJob
from muster.integrations.kubeflow.spec import WORKER

TIME_TO_NOTICE = 60.0  # seconds in which a worker that has lost a peer may exit because of that
_NEEDS_WORKERS = "spec.elasticPolicy needs a Worker role; add one"
_MIN_ABOVE_MAX = "spec.elasticPolicy.minReplicas is above maxReplicas; lower it"


class ElasticPolicy(Model):
    RULES = (
        ("self.?minReplicas.orValue(0) <= self.?maxReplicas.orValue(2147483647)", _MIN_ABOVE_MAX),
    )

    min_replicas: Positive | None = None
    max_replicas: Positive | None = None
    max_restarts: Count | None = None

    def bounds(self, workers: int) -> tuple[int, int]:
        least, most = self.min_replicas, self.max_replicas
        return least or most or workers, most or least or workers


class ElasticJob(TrainingJob, kw_only=True):
    """A kind that is elastic if it has an `elasticPolicy`."""

    def elastic_policy(self) -> ElasticPolicy | None:
        raise NotImplementedError

    def rendezvous_role(self) -> str | None:
        """Of an elastic job: the role at whose first pod the launchers meet, if it is at any."""
        raise NotImplementedError

    def coupled(self) -> bool:
        return self.elastic_policy() is None

    def success_threshold(self) -> PodThreshold:
        """One elastic worker's success ends the job, since a worker added later would never end."""
        return super().success_threshold() if self.coupled() or self.leader() else PodThreshold(1)

    def min_workers(self) -> int | None:
        if (elastic := self.elastic_policy()) is None:
            return None
        least, _ = elastic.bounds(self.size())
        return max(least - self.count("master"), super().min_workers() or 0)

    def read_policy(self) -> JobPolicy:
        if (elastic := self.elastic_policy()) is None:
            return super().read_policy()
        least, most = elastic.bounds(0)
        if not self.count(WORKER):
            raise BadField(_NEEDS_WORKERS)
        if least > most:
            raise BadField(_MIN_ABOVE_MAX)
        usual, host = super().read_policy(), self.rendezvous_role()
        return replace(usual, rendezvous_role=host, time_to_notice=TIME_TO_NOTICE)
