"""Every integration. The controller, the installer and the command line all go by this list."""

from collections.abc import Container
from importlib import import_module

from muster.api.k8s.crd import OWN_VERSION
from muster.api.k8s.meta import Json, Object
from muster.api.logs.kept_log import KeptLog
from muster.integrations import submitters
from muster.integrations.integration import Integration
from muster.integrations.interface import GenericJob
from muster.integrations.serving.job import ServingJob

# Each package has a module `integration`, which defines `INTEGRATION`.
_PACKAGES = [
    "muster.integrations.workload",
    "muster.integrations.batch",
    "muster.integrations.volcano",
    "muster.integrations.kubeflow",
    "muster.integrations.jobset",
    "muster.integrations.trainer",
    "muster.integrations.ray",
    "muster.integrations.clearml",
    "muster.integrations.uploads",
    "muster.integrations.provisioning",
    "muster.integrations.scheduler_groups",
    "muster.integrations.pods",
    "muster.integrations.deployment",
    "muster.integrations.leaderworkerset",  # it claims its pods before their StatefulSets can
    "muster.integrations.statefulset",
]

INTEGRATIONS: list[Integration] = [
    import_module(f"{package}.integration").INTEGRATION for package in _PACKAGES
]
# Every class of job. Of two for the same kind, `job_kinds` says which one is in force.
JOB_KINDS = tuple(kind for each in INTEGRATIONS for kind in each.jobs)
DEFINED_KINDS = tuple(kind for each in INTEGRATIONS for kind in each.crds)
EXTERNAL_KINDS = tuple(kind for each in INTEGRATIONS for kind in each.external)
# Those whose CRD may be muster's or another's. Muster leaves another's in place, and goes by it.
SHARED_KINDS = tuple(kind for kind in DEFINED_KINDS if OWN_VERSION in kind.VERSIONS)
# Those that are watched, checked, and covered by the roles for jobs and queues.
ALL_KINDS = tuple(k for k in dict.fromkeys((*DEFINED_KINDS, *JOB_KINDS)) if k is not KeptLog)
WEBHOOKS = (
    *(hook for each in INTEGRATIONS for hook in each.webhooks),
    submitters.webhook(JOB_KINDS),
)
# In the order in which they are asked whose a pod is.
COMPOSITIONS = tuple(
    sorted((c for each in INTEGRATIONS for c in each.compositions), key=lambda c: c.is_fallback)
)
COMPOSED_KINDS = tuple(each.kind for each in COMPOSITIONS)
PARENT_KINDS = tuple(dict.fromkeys(each.parent for each in COMPOSITIONS if each.parent))
# The kinds whose queue label is for their pods, by API version and kind.
LABELLED_PARENTS = {
    (each.parent.API_VERSION, each.parent.KIND): each.parent
    for each in COMPOSITIONS
    if each.parent and issubclass(each.kind, ServingJob)
}
POD_HOOKS = tuple(hook for each in INTEGRATIONS for hook in each.pod_hooks)
INCUMBENTS = tuple(each.incumbent for each in INTEGRATIONS if each.incumbent)


def job_kinds(unmanaged: Container[type[Object]] = ()) -> dict[tuple[str, str], type[GenericJob]]:
    """The classes in force, by API version and kind, given what `discovery.unmanaged_kinds` found.

    If both classes of a kind remain, as with no cluster to ask, it is that of muster's own CRD.
    """
    kinds: dict[tuple[str, str], type[GenericJob]] = {}
    for kind in (each for each in JOB_KINDS if each not in unmanaged):
        if kind in DEFINED_KINDS or (kind.API_VERSION, kind.KIND) not in kinds:
            kinds[kind.API_VERSION, kind.KIND] = kind
    return kinds


# For what both classes of a kind have in common, such as names.
JOB_KIND_BY_NAME = {(v, k.KIND): k for k in job_kinds().values() for v in k.api_versions()}
KIND_BY_NAME = {(kind.API_VERSION, kind.KIND): kind for kind in COMPOSED_KINDS} | JOB_KIND_BY_NAME


def policies() -> list[Json]:
    own = (manifest for each in INTEGRATIONS for manifest in each.policies)
    return [*submitters.guard(submitters.POLICY, JOB_KINDS), *own]


def policies_with_crds() -> list[Json]:
    """Those that a cluster gets even if its controller is not installed in it."""
    return submitters.guard(submitters.POLICY_WITH_CRDS, JOB_KINDS)
