"""Volcano's Job, Queue, Command, PodGroup and HyperNode, and the kinds that create Jobs."""

from muster import keys
from muster.api.installation.rules import WRITE, allow
from muster.integrations.integration import Incumbent, Integration
from muster.integrations.managed.rbac import managed_rules
from muster.integrations.volcano.command import Command
from muster.integrations.volcano.flows.cron_job import CronJob
from muster.integrations.volcano.flows.job_flow import JobFlow
from muster.integrations.volcano.flows.job_template import JobTemplate
from muster.integrations.volcano.job import webhook
from muster.integrations.volcano.job.job import Job
from muster.integrations.volcano.pod_group import PodGroup
from muster.integrations.volcano.policies import policies
from muster.integrations.volcano.queue import Queue
from muster.integrations.volcano.topology.hyper_node import HyperNode

_FLOW_KINDS = (CronJob, JobFlow, JobTemplate)
_KINDS = (Job, Queue, Command, PodGroup, HyperNode, *_FLOW_KINDS)

VOLCANO = Incumbent(
    "Volcano",
    "volcano.sh",
    _KINDS,
    images="vc-(controller-manager|scheduler|agent-scheduler|webhook-manager)",
    webhooks=r".+\.volcano\.sh",
    leases="vc-controller-manager|volcano",
)

INTEGRATION = Integration(
    jobs=[Job],
    crds=_KINDS,
    finalizers={Queue: keys.QUEUE_IN_USE, Job: keys.UNRECORDED},
    controller_rules=[
        *managed_rules(Job),
        # Muster creates and deletes a PodGroup with each Job.
        *allow("create patch delete", PodGroup),
        # To create the Queues `root` and `default`, and to write a Queue's finalizer and status.
        *allow("create patch", Queue),
        *allow("patch", Queue, part="status"),
        *allow("patch", HyperNode, part="status"),
        # To delete a Command that has been carried out.
        *allow("delete", Command),
        # For the Jobs of CronJobs and JobFlows, which own them.
        *allow("create", Job),
        *allow("patch", *_FLOW_KINDS, part="status"),
        *allow("update", CronJob, JobFlow, part="finalizers"),
    ],
    user_rules=[
        *allow("create", Command),
        *allow(WRITE, PodGroup, *_FLOW_KINDS),
    ],
    policies=policies(),
    webhooks=[webhook.ON_UPDATE],
    incumbent=VOLCANO,
    controllers="muster.integrations.volcano.controllers.setup",
)
