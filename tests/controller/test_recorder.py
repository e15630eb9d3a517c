"""The times that the histograms take from a Workload's life, on a clock that the test moves."""

import msgspec
import pytest

from muster.api.k8s.meta import moment, reader
from muster.api.kueue import workload_status
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.controller.metrics.recorder import Recorder
from muster.core.cache.cache import Cache
from muster.core.model.admission import Admission, Assignment, Eviction, EvictionReason
from muster.core.model.queues import LocalQueue, Queue, QueueConfig
from muster.core.model.resources import Resources
from muster.core.workload import actions
from muster.core.workload.info import Outcome, Owner, Readiness
from muster.integrations.workload.reader import read_workload
from tests.support import manifests
from tests.support.metrics import Scrape

SUBMITTED = 1_900_000_000
ADMIT = actions.Admit(Admission("gpus", (Assignment("main", 1, {}, Resources()),)))
READY = actions.SetPodsReady(Readiness.READY)


def live(*timeline):
    """The metrics, after each action has been written so many seconds from the job's submission."""
    cache, infos, defaults = Cache(), {}, PodDefaults()
    local_queues = {("lab", "team"): LocalQueue("gpus")}
    cache.configure(QueueConfig(queues={"gpus": Queue("gpus")}, local_queues=local_queues))
    recorder, body = Recorder(cache, infos), manifests.workload("train")
    body["metadata"] |= {"uid": "1", "namespace": "lab", "creationTimestamp": moment(SUBMITTED)}
    workload = reader(Workload)(msgspec.json.encode(body))
    infos["1"] = read_workload(workload, Owner.NONE, None, defaults, SUBMITTED)
    for seconds, action in timeline:
        before, now = infos["1"], SUBMITTED + seconds
        written = workload_status.after(action, workload, before, workload.spec.queue_name, now)
        workload = msgspec.structs.replace(workload, status=written)
        infos["1"] = read_workload(workload, Owner.NONE, None, defaults, now)
        recorder.count_change(before, workload, defaults, now)
    return Scrape(recorder.collect(SUBMITTED))


def times(scrape, name):
    return scrape.sum(f"kueue_{name}_seconds_count"), scrape.sum(f"kueue_{name}_seconds_sum")


def test_each_attempt_is_timed_from_when_it_got_in_line():
    scrape = live(
        (10, ADMIT),
        (15, READY),
        (20, ADMIT),  # it is moved as it runs
        (30, actions.SetPodsReady(Readiness.RECOVERING)),
        (40, READY),
        (100, actions.Evict(Eviction(EvictionReason.QUEUE_STOPPED))),
        (103, actions.Release(time_used=93)),
        (303, ADMIT),
        (310, READY),
        (1303, actions.Finish(Outcome.SUCCEEDED)),
    )
    for prefix in ("", "local_queue_"):
        assert times(scrape, f"{prefix}quota_reserved_wait_time") == (2, 10 + 200)
        assert times(scrape, f"{prefix}admission_wait_time") == (2, 10 + 200)
        assert times(scrape, f"{prefix}ready_wait_time") == (2, 15 + 207)
        assert times(scrape, f"{prefix}admitted_until_ready_wait_time") == (2, 5 + 7)
        assert times(scrape, f"{prefix}execution_time") == (1, 93 + 1000)
    assert times(scrape, "pods_ready_to_evicted_time") == (1, 60)
    assert times(scrape, "workload_eviction_latency") == (1, 3)


def test_a_backoff_is_no_wait_and_a_second_timeout_is_no_new_victim():
    timeout = actions.Evict(Eviction(EvictionReason.NOT_READY))
    scrape = live(
        (1, ADMIT),
        (100, timeout),
        (100, actions.Release(time_used=99, timeouts=1, not_before=SUBMITTED + 160)),
        (160, actions.Requeue()),
        (162, ADMIT),
        (300, timeout),
    )
    assert times(scrape, "admission_wait_time") == (2, 1 + 2)
    cause = {"reason": "PodsReadyTimeout", "underlying_cause": "WaitForStart"}
    assert scrape.sum("kueue_evicted_workloads_total", **cause) == 2
    assert scrape.sum("kueue_evicted_workloads_once_total", **cause) == 1
    assert times(scrape, "pods_ready_to_evicted_time") == (None, None)


@pytest.mark.parametrize(("waited", "bound"), [(1, 1), (2, 2.5), (11, 20), (10_000, 10_240)])
def test_the_buckets_are_kueues(waited, bound):
    buckets = live((waited, ADMIT)).by("kueue_local_queue_admission_wait_time_seconds_bucket", "le")
    assert min(float(le) for le, count in buckets.items() if count) == bound
