"""ClearML's tasks. Each runs as a batch Job, so there is no kind to add."""

from muster import keys
from muster.api.installation.rules import allow
from muster.integrations.batch import job as batch
from muster.integrations.clearml.job import SECRET
from muster.integrations.clearml.policies import policies
from muster.integrations.integration import Integration

INTEGRATION = Integration(
    finalizers={batch.Job: keys.CLEARML_FINALIZER},
    controller_rules=[
        *allow("create delete", batch.Job),
        *allow("patch", "secrets", named=[SECRET]),
    ],
    policies=policies(),
)
