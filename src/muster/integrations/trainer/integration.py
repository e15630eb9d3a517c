"""What muster installs and watches for Kubeflow Trainer's kinds."""

from muster import keys
from muster.api.installation.rules import allow
from muster.integrations.integration import Integration
from muster.integrations.managed.rbac import managed_rules
from muster.integrations.suspended.policies import policies
from muster.integrations.suspended.webhook import webhooks
from muster.integrations.trainer.job import TrainJob
from muster.integrations.trainer.queued import QueuedTrainJob
from muster.integrations.trainer.runtime import ClusterTrainingRuntime, TrainingRuntime

_RUNTIMES = (TrainingRuntime, ClusterTrainingRuntime)

INTEGRATION = Integration(
    jobs=[TrainJob, QueuedTrainJob],
    crds=[TrainJob, *_RUNTIMES],
    external=[QueuedTrainJob, *_RUNTIMES],
    annotations=[keys.PORT],
    controller_rules=[*managed_rules(TrainJob), *allow("create", ClusterTrainingRuntime)],
    policies=policies(QueuedTrainJob),
    webhooks=webhooks(QueuedTrainJob),
    controllers="muster.integrations.trainer.controllers.setup",
)
