"""Counting what happens in one leader session.

It goes by changes to Workloads and not by muster's writes, so it also counts a write whose reply
was lost, and one that another controller made.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from prometheus_client import Counter, Metric
from prometheus_client.core import CounterMetricFamily

from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import seconds
from muster.api.kueue.evictions import CONDITION_REASONS, counted_as, evicted_reason
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.controller.metrics import labels
from muster.controller.metrics.instruments import Instruments, Scope
from muster.core.cache.cache import Cache
from muster.core.lifecycle.state import JobState
from muster.core.model.admission import PREEMPTIONS, EvictionReason
from muster.core.model.gpus import gpu_hours, is_gpu
from muster.core.model.resources import ONE
from muster.core.workload.info import Readiness, WorkloadInfo
from muster.integrations.interface import GenericJob


class _GpuTime:
    """One queue's GPU-hours, as a function of the time.

    They grow between events, for as long as GPUs are charged. A `prometheus_client.Counter` grows
    only when it is incremented, and unlike a `Gauge` it cannot compute its value at a scrape.
    """

    def __init__(self) -> None:
        self.gpus = 0
        self._hours = self._since = 0.0

    def hours(self, now: float) -> float:
        return self._hours + gpu_hours(self.gpus / ONE, now - self._since)

    def add(self, amount: int, now: float) -> None:
        self._hours, self._since = self.hours(now), now
        self.gpus += amount


class Recorder:
    def __init__(self, cache: Cache, infos: Mapping[str, WorkloadInfo]) -> None:
        self._cache = cache
        self._infos = infos
        self._config, self._cohorts = cache.config, set(cache.tree.cohorts)  # as last seen
        self._kueue = Instruments()
        self._restarts = Counter(
            "muster_restarts", "Of jobs whose pods muster makes", ["cause"], registry=None
        )
        self._program, self._machine = map(self._restarts.labels, ("program", "machine"))
        self._gpu_time = defaultdict[str, _GpuTime](_GpuTime)  # by queue
        # Kept from admission until the pods are ready, since an admission overwrites the time of
        # the last eviction in the Workload.
        self._queued_at: dict[str, float] = {}

    def collect(self, now: float) -> Iterator[Metric]:
        config = self._cache.config
        queues = labels.cluster_queues(config)
        for queue in queues:
            self._kueue.start_at_zero(queue)
        yield from self._kueue.collect()
        yield from self._restarts.collect()
        text = "Charged, of every resource that ends in /gpu"
        hours = CounterMetricFamily("muster_gpu_hours", text, labels=labels.QUEUE)
        for queue in sorted({*queues, *self._gpu_time} & config.queues.keys()):
            hours.add_metric([queue], self._gpu_time[queue].hours(now))
        yield hours

    def forget_deleted(self) -> None:
        """Drop the series of the queues and cohorts that are no longer in the queue config."""
        config, tree = self._cache.config, self._cache.tree
        for queue in self._config.queues.keys() - config.queues.keys():
            self._kueue.remove(cluster_queue=queue)
            self._kueue.remove(preempting_cluster_queue=queue)
        for cohort in self._cohorts - tree.cohorts.keys():
            self._kueue.remove(cohort=cohort)
        for namespace, name in self._config.local_queues.keys() - config.local_queues.keys():
            self._kueue.remove(namespace=namespace, name=name)
        for queue in self._gpu_time.keys() - config.queues.keys():
            if not self._gpu_time[queue].gpus:
                del self._gpu_time[queue]
        self._config, self._cohorts = config, set(tree.cohorts)

    def count_gpus(self, info: WorkloadInfo, sign: int, now: float) -> None:
        """Add (+1) or subtract (-1) the GPUs that this Workload is charged for."""
        if info.admission and info.charged:
            usage = info.admission.usage(info.gang).items()
            if gpus := sum(amount for fr, amount in usage if is_gpu(fr.resource)):
                self._gpu_time[info.admission.queue].add(sign * gpus, now)

    def count_restarts(self, before: JobState, after: JobState) -> None:
        self._program.inc(max(after.retries - before.retries, 0))
        self._machine.inc(max(after.disruptions - before.disruptions, 0))

    def count_attempt(self, took: float, *, admitted: bool) -> None:
        result = "success" if admitted else "inadmissible"
        self._kueue.attempts.labels(result).inc()
        self._kueue.attempt_duration.labels(result).observe(took)

    def count_creation(self, workload: Workload, job: GenericJob) -> None:
        """An edited job is left out, since it may have got its queue only with that edit."""
        if job.metadata.generation <= 1:
            created, submitted = (seconds(o.metadata.creation_timestamp) for o in (workload, job))
            self._kueue.creation_latency.labels(job.KIND).observe(_since(submitted, created))

    def count_deletion(self, workload: Workload) -> None:
        self._queued_at.pop(workload.metadata.uid, None)

    def count_change(
        self, before: WorkloadInfo, workload: Workload, defaults: PodDefaults, now: float
    ) -> None:
        uid, config = workload.metadata.uid, self._cache.config
        after = self._infos[uid]
        held, holds = (each.admission or each.reserved_quota for each in (before, after))
        scope = Scope(
            labels.cluster_queue_of(config, after if holds else before) if held or holds else "",
            labels.local_queue_of(config, after.gang),
            labels.priority_class_of(workload, defaults),
        )
        if holds and not held:
            self._queued_at[uid] = _queued_at(before, workload)
            self._kueue.reserved.inc(scope)
            self._kueue.reserved_wait.observe(scope, _since(self._queued_at[uid], now))
        if after.admission and not before.admission:
            self._queued_at.setdefault(uid, _queued_at(before, workload))
            self._admitted(scope, _since(self._queued_at[uid], now))
            if before.reserved_quota:
                self._kueue.checks_wait.observe(scope, _since(before.reserved_at, now))
        starts = before.readiness is Readiness.STARTING and after.readiness is Readiness.READY
        if starts and after.admission:
            queued_at = self._queued_at.pop(uid, None) or _queued_at(after, workload)
            self._kueue.ready_wait.observe(scope, _since(queued_at, now))
            self._kueue.admitted_until_ready.observe(scope, _since(after.admitted_at, now))
        if held and after.evicted and not before.evicted:
            self._evicted(scope, after.evicted, before, workload, now)
        if held and after.evicted and not holds:
            reason = evicted_reason(after.evicted)
            latency = self._kueue.eviction_latency.labels(scope.queue, reason)
            latency.observe(_since(after.evicted_at, now))
        if after.finished and not before.finished:
            self._kueue.finished.inc(scope)
            if after.admission:
                took = after.time_used + _since(after.admitted_at, now)
                self._kueue.execution_time.observe(scope, took)

    def _admitted(self, scope: Scope, waited: float) -> None:
        self._kueue.admitted.inc(scope)
        self._kueue.admission_wait.observe(scope, waited)
        quota = self._cache.tree.queues.get(scope.queue)
        for cohort in quota.path_to_root[1:] if quota else ():
            self._kueue.admitted_in_cohort.labels(cohort.name, scope.priority_class).inc()

    def _evicted(
        self,
        scope: Scope,
        cause: EvictionReason,
        before: WorkloadInfo,
        workload: Workload,
        now: float,
    ) -> None:
        reason, underlying = counted_as(cause)
        if cause is EvictionReason.NOT_READY:
            recovering = before.readiness is Readiness.RECOVERING
            underlying = "WaitForRecovery" if recovering else "WaitForStart"
        self._kueue.evicted.inc(scope, reason, underlying)
        if _evictions(workload, cause) <= 1:
            once = self._kueue.evicted_once
            once.labels(scope.queue, scope.priority_class, reason, underlying).inc()
        if before.readiness is Readiness.READY:
            ran = self._kueue.ready_to_evicted.labels(scope.queue, reason, underlying)
            ran.observe(_since(before.readiness_since, now))
        if cause in PREEMPTIONS:
            preemptor = self._infos.get(next(iter(workload.status.muster.displaced_by), ""))
            queue = labels.cluster_queue_of(self._cache.config, preemptor) if preemptor else ""
            self._kueue.preempted.labels(queue, CONDITION_REASONS[cause]).inc()


def _since(then: float, now: float) -> float:
    return max(now - then, 0)


def _queued_at(info: WorkloadInfo, workload: Workload) -> float:
    """When it was submitted, or last put back in line."""
    requeued = true_condition(workload.status.conditions, "Requeued")
    back_at = seconds(requeued.last_transition_time) if requeued and not info.awaits_requeue else 0
    return max(info.waits_since, back_at)


def _evictions(workload: Workload, reason: EvictionReason) -> int:
    stats = workload.status.scheduling_stats
    counts = stats.evictions if stats else ()
    return sum(e.count for e in counts if (e.reason, e.underlying_cause) == counted_as(reason))
