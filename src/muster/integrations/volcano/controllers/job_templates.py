"""Listing in each JobTemplate's status the Jobs that were made from it."""

from muster.api.k8s.patch import conditional
from muster.controller.state.manager import Manager
from muster.integrations.volcano.flows.job_template import JobTemplate
from muster.integrations.volcano.job.annotations import CREATED_BY_TEMPLATE
from muster.integrations.volcano.job.job import Job
from muster.kube.informer import key_of
from muster.kube.resource import Key
from muster.kube.workqueue import WorkQueue

SETTLE = 2.0  # seconds; many flows often start from one template together
MOST_LISTED = 1000


def _key_of_template(job: Job) -> Key | None:
    mark = job.metadata.annotations.get(CREATED_BY_TEMPLATE)
    return Key(job.metadata.namespace, mark.partition(".")[2]) if mark else None


class JobTemplateReconciler:
    def __init__(self, manager: Manager) -> None:
        self.work = WorkQueue[Key](workers=1, namespace_of=lambda key: key.namespace)
        self._templates = manager.informers.of(JobTemplate)
        self._jobs = manager.informers.of(Job).index(_key_of_template)
        self._writer = manager.writer
        for template in self._templates.values():
            self._template_changed(None, template)
        self._templates.listen(self._template_changed)
        manager.informers.of(Job).listen(self._job_changed)

    async def reconcile(self, key: Key) -> None:
        names = tuple(sorted(job.metadata.name for job in self._jobs[key])[:MOST_LISTED])
        template = self._templates.get(*key)
        if template and template.status.job_depends_on_list != names:
            status = {"status": {"jobDependsOnList": names or None}}
            await self._writer.patch(template, conditional(template, status, "status"))

    def _template_changed(self, old: JobTemplate | None, new: JobTemplate | None) -> None:
        if new:
            self.work.add_after(key_of(new), SETTLE)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        for key in filter(None, map(_key_of_template, filter(None, (old, new)))):
            self.work.add_after(key, SETTLE)
