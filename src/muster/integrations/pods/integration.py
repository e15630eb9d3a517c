"""Pods that are queued in their own right. Kubernetes defines them, so they have no CRD."""

from muster.api.installation.rules import allow
from muster.api.k8s.pod import Pod
from muster.integrations.integration import Integration
from muster.integrations.pods import group, single

INTEGRATION = Integration(
    compositions=[group.COMPOSITION, single.COMPOSITION],
    # To say on a pod why it is being deleted.
    controller_rules=allow("patch", Pod, part="status"),
)
