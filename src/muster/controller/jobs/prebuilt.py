"""Giving a job the prebuilt Workload that it names."""

import math
from collections.abc import Sequence
from functools import partial

from muster import keys
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload
from muster.controller.jobs.writer import ActionWriter
from muster.controller.operation import Operation, Purpose
from muster.controller.state.manager import Manager
from muster.integrations.interface import GenericJob
from muster.integrations.workload import builder, prebuilt


def adopt_prebuilt(
    manager: Manager, writer: ActionWriter, job: GenericJob | None, own: Sequence[Workload]
) -> Operation | float:
    """The write is conditional, so of two jobs that name one Workload only the first gets it."""
    if job is None or not (name := job.prebuilt_workload()):
        return math.inf
    found = manager.informers.workloads.get(job.metadata.namespace, name)
    if found is None or prebuilt.obstacle(found) or not _is_in_line(manager, job, own):
        return math.inf
    return Operation("AdoptWorkload", partial(writer.adopt, job, found), Purpose.CREATE_WORKLOAD)


def _is_in_line(manager: Manager, job: GenericJob, own: Sequence[Workload]) -> bool:
    """The Workload may be admitted already, and must not start a job that has to wait."""
    workloads = manager.workloads
    annotations = builder.desired(job, workloads.pod_defaults).metadata.annotations
    return bool(job.queue_name()) and not (
        job.progress().outcome
        or annotations.keys() & {keys.INVALID, kueue.GATED_BY}
        or workloads.sweeps.verdict(job.metadata.uid).keeps_out
        or any(workloads.infos[each.metadata.uid].charged or not each.spec.active for each in own)
    )
