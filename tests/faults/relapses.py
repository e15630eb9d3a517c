"""Faults that muster exists to end, each put back in, so that the checker is seen to catch it."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from msgspec.structs import replace

from muster.controller.jobs.reconciler import JobReconciler
from muster.controller.pods.delete import PodDeleter
from muster.controller.state.informers import Informers
from muster.core.lifecycle import desired_pods
from muster.core.lifecycle.state import Fault, FaultKind
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload import actions, next_action
from muster.core.workload.info import Outcome
from muster.integrations.batch import job as batch
from muster.integrations.managed import pod_failures
from muster.integrations.workload import builder as workload_builder
from muster.kube.client import Client
from muster.kube.informer import Informer
from muster.kube.workqueue import WorkQueue
from tests.faults.model.replica import Replica
from tests.faults.promises import Promise
from tests.faults.simulation import Odds
from tests.faults.story import mishaps


class Relapse(NamedTuple):
    """`wrong` takes the right function, and then its arguments."""

    promise: Promise
    holder: object
    name: str
    wrong: Callable
    odds: Odds = Odds()  # that bring it out in few seeds

    @contextlib.contextmanager
    def put_back(self):
        right = getattr(self.holder, self.name)
        with mock.patch.object(self.holder, self.name, lambda *a, **k: self.wrong(right, *a, **k)):
            yield


def _forget_usage(right, scheduler, records):
    right(scheduler, [record for record in records if not record.admission])


def _keep_the_vanished(right, cache, listed, version):
    names = {(each.metadata.namespace, each.metadata.name) for each in listed}
    kept = [
        each
        for each in cache.values()
        if (each.metadata.namespace, each.metadata.name) not in names
    ]
    right(cache, [*kept, *listed], version)


def _blame_the_program(right, pod):
    trouble = right(pod)
    return Fault(FaultKind.PROGRAM, trouble.text) if trouble else None


def _do_not_wait(right, life, rules, members, *rest):
    seats = right(replace(life, to_delete=frozenset()), rules, members, *rest)
    return [seat for seat in seats if seat not in members]


def _give_up_half_way(right, life, *rest):
    return [] if life.active else right(life, *rest)[:1]


def _miss_the_end(right, call, job, *rest):
    progress = right(call, job, *rest)
    return replace(progress, outcome=None) if progress.outcome else progress


def _believe_any_verdict(right, job):
    said = job.metadata.annotations.get(batch.VERDICT) == batch.SUCCEEDED
    return replace(right(job), outcome=Outcome.SUCCEEDED) if said else right(job)


def _go_by_name(right, world, uid):
    names = {entry.metadata.name.split("-")[1] for entry in world.workloads_by_job[uid]}
    return right(world, uid) or _first_job(
        world, lambda meta: meta.name in names and not meta.deleting
    )


def _overlook_deletion(_, world, uid):
    return _first_job(world, lambda meta: meta.uid == uid)


def _first_job(world, test):
    return next((job for jobs in world.jobs for job in jobs.values() if test(job.metadata)), None)


_DELETIONS = Odds((mishaps.job_is_deleted,), (Replica.lag,), (1,))
_LOSSES = Odds((mishaps.pool_is_lost,), replicas=(1,))
RELAPSES = {
    "usage is not rebuilt after a restart": Relapse(
        Promise.NEVER_OVERSPENDS, Scheduler, "load", _forget_usage
    ),
    "a relist does not report what vanished": Relapse(
        Promise.NEVER_LEAKS, Informer, "replace", _keep_the_vanished, _DELETIONS
    ),
    "a job is given up when a write fails": Relapse(
        Promise.NEVER_STUCK, WorkQueue, "_retry", lambda *_: 1
    ),
    "a deposed leader writes on": Relapse(
        Promise.ONCE,
        Client,
        "fenced",
        lambda _, client, seconds_left: client,
        Odds(troubles=(Replica.freeze,), replicas=(2,)),
    ),
    "an orphan stays admitted for ever": Relapse(
        Promise.NEVER_LEAKS, next_action, "_abandoned", lambda *_: actions.Wait(), _DELETIONS
    ),
    "an orphan's quota is freed while its pods live": Relapse(
        Promise.NEVER_OVERSPENDS,
        next_action,
        "_abandoned",
        lambda *_: actions.Finish(Outcome.FAILED),
        _DELETIONS,
    ),
    "an ended job pays for pods that have gone": Relapse(
        Promise.NEVER_LEAKS,
        next_action,
        "_shrink_to_live_pods",
        lambda *_: None,
        Odds((mishaps.queue_is_edited,), kinds=("TFJob",)),
    ),
    "a job is known by its name": Relapse(
        Promise.NEVER_LEAKS, Informers, "job", _go_by_name, _DELETIONS._replace(job_counts=(1,))
    ),
    "an evicted job is never released": Relapse(
        Promise.NEVER_STUCK, next_action, "_release", lambda *_: actions.Wait()
    ),
    "half a gang sits on what it got": Relapse(
        Promise.ALL_OR_NOTHING, desired_pods, "missing", _give_up_half_way
    ),
    "a job that is being deleted gets new pods": Relapse(
        Promise.NEVER_STUCK, Informers, "job", _overlook_deletion, _DELETIONS
    ),
    "a kubelet's rejection fails the job": Relapse(
        Promise.MACHINES,
        pod_failures,
        "_verdict",
        _blame_the_program,
        Odds((mishaps.node_loses_its_driver,)),
    ),
    "a dead node's pod terminates for ever": Relapse(
        Promise.NEVER_STUCK, PodDeleter, "force", lambda *_: math.inf, _LOSSES
    ),
    "an attempt begins beside the last": Relapse(
        Promise.ONCE, desired_pods, "missing", _do_not_wait, _LOSSES
    ),
    "a finished job stays Running": Relapse(
        Promise.NEVER_LEAKS, JobReconciler, "_job_info", _miss_the_end
    ),
    "a ClearML task is started again": Relapse(
        Promise.ONCE,
        batch.Job,
        "paused",
        lambda *_: False,
        Odds((mishaps.entry_is_deleted,), kinds=("Job",)),
    ),
    "a reason is never brought up to date": Relapse(
        Promise.NEVER_STUCK,
        next_action,
        "_explain",
        lambda right, record, *rest: actions.Wait() if record.reason else right(record, *rest),
        Odds((mishaps.queue_is_stopped, mishaps.queue_is_edited), job_counts=(6,)),
    ),
    "a reason is written again and again": Relapse(
        Promise.QUIET,
        next_action,
        "_explain",
        lambda right, record, reason, now: (
            actions.SetWaitReason(reason)
            if reason and now > record.explained_at + 60
            else actions.Wait(now + 61)
        ),
    ),
    "an annotation frees a running Job's quota": Relapse(
        Promise.NEVER_OVERSPENDS,
        batch.Job,
        "progress",
        _believe_any_verdict,
        Odds((mishaps.job_is_meddled_with,), kinds=("Job",), job_counts=(1,)),
    ),
    "a field is ignored in silence": Relapse(
        Promise.NOTHING_IGNORED, workload_builder, "ignored_fields", lambda *_: []
    ),
}
