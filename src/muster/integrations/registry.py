"""Every integration. The controller, the installer and the command line all go by this list."""

from importlib import import_module

from muster.api.k8s.meta import Json
from muster.api.logs.kept_log import KeptLog
from muster.integrations import submitters
from muster.integrations.integration import Integration

# Each package has a module `integration`, which defines `INTEGRATION`.
_PACKAGES = [
    "muster.integrations.workload",
    "muster.integrations.batch",
    "muster.integrations.volcano",
    "muster.integrations.kubeflow",
    "muster.integrations.clearml",
    "muster.integrations.uploads",
]

INTEGRATIONS: list[Integration] = [
    import_module(f"{package}.integration").INTEGRATION for package in _PACKAGES
]
JOB_KINDS = tuple(kind for each in INTEGRATIONS for kind in each.jobs)
JOB_KIND_BY_NAME = {(kind.API_VERSION, kind.KIND): kind for kind in JOB_KINDS}
DEFINED_KINDS = tuple(kind for each in INTEGRATIONS for kind in each.crds)
# Those that are watched, checked, and covered by the roles for jobs and queues.
ALL_KINDS = tuple(k for k in dict.fromkeys((*DEFINED_KINDS, *JOB_KINDS)) if k is not KeptLog)
WEBHOOKS = (
    *(hook for each in INTEGRATIONS for hook in each.webhooks),
    submitters.webhook(JOB_KINDS),
)
POD_HOOKS = tuple(hook for each in INTEGRATIONS for hook in each.pod_hooks)
INCUMBENTS = tuple(each.incumbent for each in INTEGRATIONS if each.incumbent)


def policies() -> list[Json]:
    own = (manifest for each in INTEGRATIONS for manifest in each.policies)
    return [*submitters.guard(submitters.POLICY, JOB_KINDS), *own]


def policies_with_crds() -> list[Json]:
    """Those that a cluster gets even if its controller is not installed in it."""
    return submitters.guard(submitters.POLICY_WITH_CRDS, JOB_KINDS)
