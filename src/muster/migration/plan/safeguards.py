"""What a take-over puts in place, so that the cluster is safe without the incumbent."""

from muster.api.installation import names as installation
from muster.api.installation.policies import API_VERSION
from muster.api.k8s.crd import MANAGED_BY
from muster.api.k8s.meta import Json
from muster.integrations import webhooks

CRD_POLICY = "muster-crds"
_NO_SERVICE = "muster-is-not-running-yet"  # the API server's refusal quotes this name


def unanswered_webhook() -> Json:
    """Muster's webhook as it is while muster is down, so no Job starts without quota meanwhile.

    It has the name that the first leader registers its own under, or else deletes.
    """
    service = {"namespace": "kube-system", "name": _NO_SERVICE, "path": webhooks.PATH}
    hooks = webhooks.webhooks({"service": service})
    return installation.manifest(API_VERSION, webhooks.KIND, webhooks.CONFIGURATION, webhooks=hooks)


def crd_policy() -> list[Json]:
    """The incumbent's chart and manifests still list the CRDs, and would delete them."""
    rule = {
        "apiGroups": ["apiextensions.k8s.io"],
        "apiVersions": ["*"],
        "resources": ["customresourcedefinitions"],
        "operations": ["DELETE"],
    }
    message = (
        "muster has taken over this CRD, and deleting it would delete every job or queue of its"
        " kind; to do that, run `muster uninstall --delete-crds`"
    )
    policy = {
        "matchConstraints": {
            "resourceRules": [rule],
            "objectSelector": {"matchLabels": MANAGED_BY},
        },
        "validations": [{"expression": "false", "message": message, "reason": "Forbidden"}],
    }
    binding = {"policyName": CRD_POLICY, "validationActions": ["Deny"]}
    return [
        installation.manifest(API_VERSION, kind, CRD_POLICY, spec=spec)
        for kind, spec in (
            ("ValidatingAdmissionPolicy", policy),
            ("ValidatingAdmissionPolicyBinding", binding),
        )
    ]
