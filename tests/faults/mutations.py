"""Bugs that are patched into muster one at a time, to show that the checker catches each."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from msgspec.structs import replace

from muster import keys
from muster.controller.jobs.corrections import Corrections
from muster.controller.pods.delete import PodDeleter
from muster.controller.state import claims
from muster.controller.state.informers import Informers
from muster.controller.state.writer import Writer
from muster.core.lifecycle import desired_pods
from muster.core.lifecycle.state import Fault, FaultKind
from muster.core.model.admission import Pin
from muster.core.model.checks import CheckState
from muster.core.model.topology import Topology
from muster.core.nomination import node_assigner
from muster.core.placement.cluster import ClusterState
from muster.core.scheduler.resize import Resizer
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload import actions, gates, next_action
from muster.core.workload.info import Outcome
from muster.integrations.batch import job as batch
from muster.integrations.interface import GenericJob
from muster.integrations.managed import pod_failures
from muster.integrations.provisioning.controllers.requests import RequestReconciler
from muster.integrations.provisioning.request import workload_uid
from muster.integrations.workload import builder as workload_builder
from muster.integrations.workload import reader as workload_reader
from muster.kube.client import Client
from muster.kube.informer import Informer
from muster.kube.workqueue import WorkQueue
from tests.faults.invariants.snapshot import Invariant
from tests.faults.model.replica import Replica
from tests.faults.scenario import cluster_faults
from tests.faults.simulation import Odds


class Mutation(NamedTuple):
    """`replacement` takes the original function, and then its arguments."""

    invariant: Invariant
    holder: object
    name: str
    replacement: Callable
    odds: Odds = Odds()  # chosen so that an early seed shows the bug

    @contextlib.contextmanager
    def applied(self):
        original = getattr(self.holder, self.name)
        with mock.patch.object(
            self.holder, self.name, lambda *a, **k: self.replacement(original, *a, **k)
        ):
            yield


def _take_silence_for_consent(original, workload):
    answers = original(workload)
    ready = tuple(replace(each, state=CheckState.READY) for each in answers.each)
    return answers if answers.any_against else replace(answers, each=ready)


async def _keep_request(original, reconciler, request):
    """Only once the job has finished, so that no second request is made beside it."""
    info = reconciler._manager.workloads.infos.get(workload_uid(request))
    if not (info and info.finished):
        await original(reconciler, request)


def _forget_usage(original, scheduler, infos):
    original(scheduler, [info for info in infos if not info.admission])


def _keep_the_vanished(original, informer, listed, version):
    names = {(each.metadata.namespace, each.metadata.name) for each in listed}
    kept = [
        each
        for each in informer.values()
        if (each.metadata.namespace, each.metadata.name) not in names
    ]
    original(informer, [*kept, *listed], version)


def _blame_the_program(original, pod):
    fault = original(pod)
    return Fault(FaultKind.PROGRAM, fault.text) if fault else None


def _do_not_wait(original, state, policy, pods, *rest):
    replicas = original(replace(state, to_delete=frozenset()), policy, pods, *rest)
    return [replica for replica in replicas if replica not in pods]


def _give_up_half_way(original, state, *rest):
    return [] if state.active else original(state, *rest)[:1]


def _miss_the_end(original, *given):
    progress = original(*given)
    return replace(progress, outcome=None) if progress.outcome else progress


def _believe_any_verdict(original, job):
    said = job.metadata.annotations.get(keys.VERDICT) == batch.SUCCEEDED
    return replace(original(job), outcome=Outcome.SUCCEEDED) if said else original(job)


def _go_by_name(original, informers, uid):
    workloads = informers.workloads_by_job[uid]
    names = {name for each in workloads for name in each.metadata.name.split("-")[1:2]}
    return original(informers, uid) or _first_job(
        informers, lambda meta: meta.name in names and not meta.deleting
    )


def _overlook_deletion(_, informers, uid):
    return _first_job(informers, lambda meta: meta.uid == uid)


def _first_job(informers, test):
    return next(
        (job for jobs in informers.jobs for job in jobs.values() if test(job.metadata)), None
    )


def _open_at_once(original, observed, *rest):
    return original(replace(observed, pods=replace(observed.pods, gated=0)), *rest)


_BATCH_JOBS = Odds(
    controller_faults=(Replica.lag,), replicas=(1,), kinds=("Job",), webhooks=(None,)
)
_CORDONS = _BATCH_JOBS._replace(cluster_faults=(cluster_faults.node_is_cordoned,))
_DELETIONS = Odds((cluster_faults.job_is_deleted,), (Replica.lag,), (1,), webhooks=(None,))
_LOSSES = Odds(
    (cluster_faults.node_is_lost,),
    replicas=(1,),
    kinds=("PyTorchJob", "JAXJob"),
    programs={"endless": 1},
    job_counts=(2,),
    webhooks=(None,),
)
_DEVICES = Odds(devices=True, job_counts=(6,))
_RACKS = Odds((cluster_faults.node_is_drained,), kinds=("vcjob",), job_counts=(6,), racks=True)
MUTATIONS = {
    "usage is not rebuilt after a restart": Mutation(
        Invariant.NEVER_OVERSPENDS, Scheduler, "load", _forget_usage
    ),
    "a relist does not report what vanished": Mutation(
        Invariant.NEVER_LEAKS,
        Informer,
        "replace",
        _keep_the_vanished,
        _DELETIONS._replace(job_counts=(1,)),
    ),
    "a job is given up when a write fails": Mutation(
        Invariant.NEVER_STUCK, WorkQueue, "_retry", lambda *_: 1
    ),
    "a deposed leader writes on": Mutation(
        Invariant.ONCE,
        Client,
        "fenced",
        lambda _, client, seconds_left: client,
        Odds(controller_faults=(Replica.freeze,), replicas=(2,)),
    ),
    "an orphan stays admitted for ever": Mutation(
        Invariant.NEVER_LEAKS, next_action, "_abandoned", lambda *_: actions.Wait(), _DELETIONS
    ),
    "an orphan's quota is freed while its pods live": Mutation(
        Invariant.NEVER_OVERSPENDS,
        next_action,
        "_abandoned",
        lambda *_: actions.Finish(Outcome.FAILED),
        _DELETIONS,
    ),
    "an ended job pays for pods that have gone": Mutation(
        Invariant.NEVER_LEAKS,
        next_action,
        "_shrink_to_live_pods",
        lambda *_: None,
        Odds((cluster_faults.queue_is_edited,), kinds=("TFJob",)),
    ),
    "a job is known by its name": Mutation(
        Invariant.NEVER_LEAKS, Informers, "job", _go_by_name, _DELETIONS._replace(job_counts=(1,))
    ),
    "an evicted job is never released": Mutation(
        Invariant.NEVER_STUCK, next_action, "_release", lambda *_: actions.Wait()
    ),
    "half a gang sits on what it got": Mutation(
        Invariant.ALL_OR_NOTHING, desired_pods, "missing", _give_up_half_way
    ),
    "a job that is being deleted gets new pods": Mutation(
        Invariant.NEVER_STUCK, Informers, "job", _overlook_deletion, _DELETIONS
    ),
    "a kubelet's rejection fails the job": Mutation(
        Invariant.MACHINES,
        pod_failures,
        "_from_status_reason",
        _blame_the_program,
        Odds((cluster_faults.node_loses_its_driver,)),
    ),
    "a dead node's pod terminates for ever": Mutation(
        Invariant.NEVER_STUCK, PodDeleter, "force_delete", lambda *_: math.inf, _LOSSES
    ),
    "an attempt begins beside the last": Mutation(
        Invariant.ONCE, desired_pods, "missing", _do_not_wait, _LOSSES
    ),
    "a finished job stays Running": Mutation(
        Invariant.NEVER_LEAKS, workload_builder, "job_info", _miss_the_end
    ),
    "a ClearML task is started again": Mutation(
        Invariant.ONCE,
        batch.Job,
        "paused",
        lambda *_: False,
        Odds((cluster_faults.workload_is_deleted,), kinds=("Job",)),
    ),
    "a reason is never brought up to date": Mutation(
        Invariant.NEVER_STUCK,
        next_action,
        "_set_reason",
        lambda original, info, *rest: actions.Wait() if info.reason else original(info, *rest),
        Odds((cluster_faults.queue_is_stopped, cluster_faults.queue_is_edited), job_counts=(6,)),
    ),
    "a reason is written again and again": Mutation(
        Invariant.QUIET,
        next_action,
        "_set_reason",
        lambda original, info, reason, now: (
            actions.SetWaitReason(reason)
            if reason and now > info.explained_at + 60
            else actions.Wait(now + 61)
        ),
    ),
    "an annotation ends a running Job, whose next pods stay at their gates": Mutation(
        Invariant.NEVER_STUCK,
        batch.Job,
        "progress",
        _believe_any_verdict,
        Odds((cluster_faults.job_is_meddled_with,), kinds=("Job",), job_counts=(1,)),
    ),
    "a gate opens before the rest of its gang exists": Mutation(
        Invariant.ALL_OR_NOTHING, gates, "to_ungate", _open_at_once, _BATCH_JOBS
    ),
    "a sidecar that no dry run showed is never charged": Mutation(
        Invariant.NEVER_OVERSPENDS,
        Corrections,
        "follow_pods",
        lambda *_: False,
        _BATCH_JOBS._replace(webhooks=("unseen by dry runs",)),
    ),
    "a pod that muster replaces counts as a failure": Mutation(
        Invariant.MACHINES,
        Writer,
        "delete_pod_of",
        lambda _, writer, job, pod: writer.delete_if_exists(pod),
        _CORDONS,
    ),
    "a sweep's pod stays at its gate when there is room again": Mutation(
        Invariant.NEVER_STUCK,
        Resizer,
        "grow",
        lambda *_: None,
        _BATCH_JOBS._replace(
            cluster_faults=(cluster_faults.every_node_is_cordoned,), programs={"endless": 1}
        ),
    ),
    "a check that has yet to answer counts as ready": Mutation(
        Invariant.CHECKED,
        workload_reader,
        "read_answers",
        _take_silence_for_consent,
        Odds(checks=True),
    ),
    "a ProvisioningRequest outlives its job's quota": Mutation(
        Invariant.NEVER_LEAKS, RequestReconciler, "_delete", _keep_request, Odds(checks=True)
    ),
    "a gang is planned without the devices that it claims": Mutation(
        Invariant.ALL_OR_NOTHING, claims, "with_devices", lambda _, info, *__: info, _DEVICES
    ),
    "a device stays taken after its claim has gone": Mutation(
        Invariant.NEVER_STUCK,
        ClusterState,
        "set_allocation",
        lambda original, cluster, claim, new: new and original(cluster, claim, new),
        _DEVICES,
    ),
    "all nodes are taken to be in one rack": Mutation(
        Invariant.ONE_DOMAIN,
        Topology,
        "path",
        lambda original, topology, labels: original(topology, {**labels, "rack": "left"}),
        _RACKS,
    ),
    "pods that require a rack are left to kube-scheduler": Mutation(
        Invariant.ONE_DOMAIN,
        node_assigner,
        "_planned",
        lambda original, *given: replace(original(*given), pin=Pin.NONE),
        _RACKS,
    ),
    "a field is ignored in silence": Mutation(
        Invariant.NOTHING_IGNORED, GenericJob, "ignored_fields", lambda *_: []
    ),
}
