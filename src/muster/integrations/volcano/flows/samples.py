"""The Jobs that a CronJob, JobFlow or JobTemplate stands for, for `muster check`."""

from collections.abc import Iterator, Mapping
from functools import cache

from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Object
from muster.api.schema import crd, validate
from muster.integrations.volcano.flows.cron_job import CronJob
from muster.integrations.volcano.flows.job_flow import JobFlow, missing_template
from muster.integrations.volcano.flows.job_template import JobTemplate
from muster.integrations.volcano.flows.parent import read_job
from muster.integrations.volcano.job.job import Job

Templates = Mapping[tuple[str, str], JobTemplate]  # by namespace and name
_schema = cache(crd.schema_of)


def sample_jobs(stored: Object, templates: Templates, *, has_all: bool) -> Iterator[Job]:
    """Raises `BadField`. A missing template is an error only if it `has_all` of them."""
    match stored:
        case CronJob() | JobTemplate():
            yield stored.sample_job(_read)
        case JobFlow() if not stored.has_ended():
            for step in stored.steps():
                if template := templates.get((stored.metadata.namespace, step.name)):
                    yield stored.sample_job(step, template, _read)
                elif has_all:
                    raise BadField(missing_template(step))


def _read(body: Json) -> Job:
    """The templates' CRDs cannot have the Job's schema, whose rules forbid most edits."""
    schema = _schema(Job, Job.VERSIONS[0])
    stored = validate.as_stored(schema, body)
    if errors := validate.field_errors(schema, stored):
        raise BadField(errors[0].text)
    return read_job(stored)
