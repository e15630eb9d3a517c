"""Nothing about a job's start is written until a new leader has its first estimates."""

from types import SimpleNamespace

from muster.controller.jobs.controller import JobController
from muster.core.workload.info import StartEstimate, WorkloadInfo
from muster.kube.throttle import Throttle


def test_then_each_that_differs_is_written_also_a_reservation_that_came_before():
    stored = {"reserved": StartEstimate(), "stale": StartEstimate(5), "same": StartEstimate(9)}
    fresh = stored | {"reserved": StartEstimate(reserved=True), "stale": StartEstimate()}
    workloads = SimpleNamespace(
        infos={uid: WorkloadInfo(None, start_estimate=each) for uid, each in stored.items()},
        estimator=SimpleNamespace(estimate=fresh.get),
    )
    manager = SimpleNamespace(informers=None, workloads=workloads, throttle=Throttle())
    controller, written = JobController(manager, None, None), []
    controller.refresh_reason = written.append

    controller.refresh_estimates()

    assert written == ["reserved", "stale"]
