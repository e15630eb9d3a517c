"""Admission policies for the kinds on whose behalf the controller uses its own rights."""

from muster.api.installation.policies import on, policy, unchanged
from muster.api.k8s.meta import Json
from muster.api.kueue.expressions import may
from muster.integrations.volcano.command import Command
from muster.integrations.volcano.flows.cron_job import CronJob
from muster.integrations.volcano.flows.job_flow import JobFlow
from muster.integrations.volcano.flows.job_template import JobTemplate
from muster.integrations.volcano.job.job import Job
from muster.integrations.volcano.queue import Queue


def policies() -> list[Json]:
    return [*_commands(), *_flows()]


def _flows() -> list[Json]:
    same = " && ".join(map(unchanged, ("?spec", "metadata.?labels")))
    return policy(
        "muster-flows",
        on([CronJob, JobFlow, JobTemplate], "CREATE", "UPDATE"),
        f"!(oldObject != null && {same}) && !{may('create', Job)}",
        {"false": "this creates Volcano Jobs, which you may not do here; ask for that right"},
    )


def _commands() -> list[Json]:
    """A Command lives in a namespace, and can open or close a Queue of the whole cluster."""
    return policy(
        "muster-commands",
        on([Command], "CREATE", "UPDATE"),
        f"!{may('update', Queue)}",
        {
            f"object.?target.?kind.orValue('') != '{Queue.KIND}'": (
                "only those who may edit a Queue may send it a Command; ask a batch admin"
            )
        },
    )
