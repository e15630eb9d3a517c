"""Who submitted a job, by the API server's word.

A webhook writes the name into an annotation, and a policy refuses any other name, whether or not
the webhook answered. So a job that was created under the policy has the true name, or none.
"""

from collections.abc import Sequence

from muster import keys
from muster.api.installation.policies import on, policy
from muster.api.k8s.admission_review import OPTIONAL, Mutation, Request, add
from muster.api.k8s.meta import Json, Object, ObjectT, seconds
from muster.api.kueue.grants import SYSTEM_NAMESPACE
from muster.integrations.integration import NamespaceQueues, Webhook

POLICY = "muster-submitters"
# For a cluster that has only the CRDs. Helm would refuse to install over a policy of its own name.
POLICY_WITH_CRDS = "muster-submitters-with-crds"
POLICIES = (POLICY, POLICY_WITH_CRDS)

_NEW, _OLD = (f"{o}.metadata.?annotations[?'{keys.SUBMITTED_BY}']" for o in ("object", "oldObject"))
_TRUE = f"(oldObject == null ? optional.of(request.userInfo.username) : {_OLD})"


def guard(name: str, kinds: Sequence[type[Object]]) -> list[Json]:
    """The annotation may be missing, so that no job and no edit depends on the webhook."""
    message = f"muster writes the annotation {keys.SUBMITTED_BY}; take it out of the manifest"
    is_false = f"{_NEW}.hasValue() && {_NEW} != {_TRUE}"
    return policy(name, on(kinds, "CREATE", "UPDATE"), is_false, {"false": message})


def webhook(kinds: Sequence[type[Object]]) -> Webhook:
    """It goes last, and is not called if a kind's own webhook has written the name already."""
    elsewhere = {"key": "kubernetes.io/metadata.name", "operator": "NotIn"}
    registration = {
        "name": "submitter.jobs.muster.local",
        "rules": on(kinds, "CREATE", "UPDATE"),
        "namespaceSelector": {"matchExpressions": [elsewhere | {"values": [SYSTEM_NAMESPACE]}]},
        "matchConditions": [{"name": "needs-muster", "expression": f"{_NEW} != {_TRUE}"}],
        "reinvocationPolicy": "IfNeeded",
    }
    return Webhook("/submitters", [registration | OPTIONAL], Object, _mutate)


def annotations_for(request: Request[ObjectT]) -> dict[str, str]:
    """The annotations that the request's job is to have."""
    old, given = request.old_object, request.object.metadata.annotations
    name = old.metadata.annotations.get(keys.SUBMITTED_BY) if old else request.user_info.username
    others = {key: value for key, value in given.items() if key != keys.SUBMITTED_BY}
    return others if name is None else others | {keys.SUBMITTED_BY: name}


def trusted_submitter(job: Object, guarded_since: float | None) -> str:
    """Anybody may have written the annotation of a job that is no younger than the policy."""
    if guarded_since is None or seconds(job.metadata.creation_timestamp) <= guarded_since:
        return ""
    return job.metadata.annotations.get(keys.SUBMITTED_BY, "")


def _mutate(request: Request[Object], _: NamespaceQueues) -> Mutation:
    return Mutation([add("/metadata/annotations", annotations_for(request))])
