"""The rights that a user needs to send files and secrets, and the policy that narrows them."""

from muster.api.installation.policies import on, policy
from muster.api.installation.rules import allow
from muster.api.kueue.expressions import may
from muster.api.upload import PREFIX, Upload
from muster.integrations.integration import Integration

_READS_SECRETS = (
    "authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()"
)
_IS_AN_UPLOADS = f"object.metadata.name.startsWith('{PREFIX}') && object.type == 'Opaque'"

INTEGRATION = Integration(
    crds=[Upload],
    user_rules=[
        # Some clusters let only those who may delete an object change its owners.
        *allow("create patch delete", Upload),
        *allow("create", "secrets"),
    ],
    # Else a batch user could ask for a service account's token, or take a name that others use.
    policies=policy(
        "muster-secrets",
        on(["secrets"], "CREATE"),
        f"{may('create', Upload)} && !{_READS_SECRETS}",
        {_IS_AN_UPLOADS: "a batch user creates only the Secrets of `muster run`; use --secret"},
    ),
)
