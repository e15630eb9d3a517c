"""The Job with which KubeRay clears Redis, as a cluster that keeps its state there is deleted.

It is made from the head's template, and so has the gate of a job that is gone. Without the gate
and muster's labels, it is a batch Job like any other.
"""

from muster import keys
from muster.api.installation.policies import on
from muster.api.k8s.admission_review import OPTIONAL, Mutation, Request, add
from muster.api.kueue import constants as kueue
from muster.integrations.batch.job import Job
from muster.integrations.integration import NamespaceQueues, Webhook
from muster.integrations.suspended import marks, parts


def _unmark(request: Request[Job], _: NamespaceQueues) -> Mutation:
    template = request.object.spec.template.as_pod()
    marks.unmark(template, (keys.JOB_UID, kueue.POD_SET, kueue.LOCAL_QUEUE, kueue.CLUSTER_QUEUE))
    return Mutation([add("/spec/template", template)])


_OF_A_CLUSTER = "object.metadata.?ownerReferences.orValue([]).exists(r, r.kind == 'RayCluster')"
_REGISTRATION = {
    "name": "ray-cleanup.jobs.muster.local",
    "rules": on([Job], "CREATE"),
    "matchConditions": [
        {
            "name": "needs-muster",
            "expression": f"{_OF_A_CLUSTER} && {parts.has_our_gate('object.spec.template')}",
        }
    ],
}
WEBHOOK = Webhook("/ray-cleanup", [_REGISTRATION | OPTIONAL], Job, _unmark)
