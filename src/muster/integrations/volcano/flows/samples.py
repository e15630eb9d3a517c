"""The Jobs that a CronJob, JobFlow or JobTemplate stands for, for `muster check`."""

from collections.abc import Iterator, Mapping

from muster.api.errors import BadField
from muster.api.k8s.meta import Object
from muster.integrations.volcano.flows.cron_job import CronJob
from muster.integrations.volcano.flows.job_flow import JobFlow, missing_template
from muster.integrations.volcano.flows.job_template import JobTemplate
from muster.integrations.volcano.job.job import Job

Templates = Mapping[tuple[str, str], JobTemplate]  # by namespace and name


def sample_jobs(stored: Object, templates: Templates, *, has_all: bool) -> Iterator[Job]:
    """Raises `BadField`. A missing template is an error only if it `has_all` of them."""
    match stored:
        case CronJob() | JobTemplate():
            yield stored.sample_job()
        case JobFlow() if not stored.has_ended():
            for step in stored.steps():
                if template := templates.get((stored.metadata.namespace, step.name)):
                    yield stored.sample_job(step, template)
                elif has_all:
                    raise BadField(missing_template(step))
