"""The checks that fail a Volcano Job at once. Most are ones that the CRD's rules cannot express."""

import re

from muster.api.errors import BadField
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.volcano.job.spec import LONGEST_NAME, Task
from muster.integrations.volcano.job.tasks import Tasks, editable

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def check(tasks: Tasks) -> None:
    if not tasks.tasks:
        raise BadField("it has no spec.tasks; add one")
    for task in tasks.tasks:
        try:
            _check_names(tasks, task)
            _check_size(task)
            _check_template(task)
        except BadField as error:
            raise BadField(f"task {task.name}: {error}") from None
    if len({volume.mount_path for volume in tasks.spec.volumes}) < len(tasks.spec.volumes):
        raise BadField("two of spec.volumes have the same mountPath; change one")
    if tasks.minimum > (pods := sum(task.replicas for task in tasks.tasks)):
        raise BadField(f"spec.minAvailable is above its {pods} replicas; lower it")


def _check_names(tasks: Tasks, task: Task) -> None:
    if tasks.task(task.name) is not task:
        raise BadField("two tasks have this name; rename one")
    last = tasks.pod_name(ReplicaId(task.name, max(task.replicas - 1, 0)))
    if len(last) > LONGEST_NAME:
        raise BadField(
            f"the name of its pod {last} is over {LONGEST_NAME} characters; shorten the job's name"
            " or the task's"
        )
    for other in task.depends_on.name if task.depends_on else ():
        if tasks.task(other) is None:
            names = ", ".join(each.name for each in tasks.tasks)
            raise BadField(f"dependsOn names {other!r}, which is no task; choose from {names}")


def _check_size(task: Task) -> None:
    if (task.min_available or 0) > task.replicas:
        raise BadField(f"minAvailable is above its {task.replicas} replicas; lower it")
    parts = task.partition_policy
    if parts and task.replicas != (pods := parts.total_partitions * parts.partition_size):
        raise BadField(f"its partitionPolicy comes to {pods} pods; set replicas to that")


def _check_template(task: Task) -> None:
    if not task.template.pod_spec().containers:
        raise BadField("its template has no containers; add one")
    own = editable(task)
    for name, value in (("hostname", own.hostname), ("subdomain", own.subdomain)):
        if value and not _DNS_LABEL.fullmatch(value):
            raise BadField(
                f"template.spec.{name} is {value[:70]!r}; use lower-case letters, digits and dashes"
            )
