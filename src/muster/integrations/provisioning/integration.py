"""What muster installs and watches for the check. Its config's CRD is listed with Kueue's kinds."""

from muster.api.autoscalers.provisioning_request import PodTemplate, ProvisioningRequest
from muster.api.installation.rules import READ, allow
from muster.integrations.integration import Integration

INTEGRATION = Integration(
    external=[ProvisioningRequest],
    controller_rules=[
        *allow("create delete", ProvisioningRequest),
        # A template is read by its name, to see whose it is.
        *allow("get create delete", PodTemplate),
    ],
    user_rules=allow(READ, ProvisioningRequest),
    controllers="muster.integrations.provisioning.controllers.setup",
)
