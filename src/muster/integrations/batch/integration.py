"""The batch Job. Kubernetes defines it, so it has no CRD."""

from muster.api.kueue import constants as kueue
from muster.integrations.batch import job as batch
from muster.integrations.batch import webhook
from muster.integrations.batch.policies import policies
from muster.integrations.integration import Integration

INTEGRATION = Integration(
    jobs=[batch.Job],
    annotations=[kueue.MIN_PARALLELISM, kueue.COMPLETIONS_FOLLOW],
    policies=policies(),
    webhooks=webhook.WEBHOOKS,
)
