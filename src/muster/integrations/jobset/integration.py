"""JobSets, which muster runs under its own CRD, and only queues under the JobSet controller's."""

from muster.integrations.integration import Integration
from muster.integrations.jobset.job import JobSet
from muster.integrations.jobset.queued import QueuedJobSet
from muster.integrations.managed.rbac import managed_rules
from muster.integrations.suspended.policies import policies
from muster.integrations.suspended.webhook import webhooks

INTEGRATION = Integration(
    jobs=[JobSet, QueuedJobSet],
    crds=[JobSet],
    external=[QueuedJobSet],
    controller_rules=managed_rules(JobSet),
    policies=policies(QueuedJobSet),
    webhooks=webhooks(QueuedJobSet),
)
