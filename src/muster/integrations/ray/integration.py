"""What muster installs and watches for Ray. The CRDs are KubeRay's."""

from muster.api.installation.policies import on, policy
from muster.api.k8s.meta import Json
from muster.api.kueue.expressions import names_a_queue
from muster.integrations.integration import Integration
from muster.integrations.ray import cleanup
from muster.integrations.ray.cluster import RayCluster
from muster.integrations.ray.job import MUST_SHUT_DOWN, RayJob
from muster.integrations.suspended import expressions as cel
from muster.integrations.suspended.policies import policies
from muster.integrations.suspended.webhook import webhooks

KINDS = (RayJob, RayCluster)


def _shutdown_policy() -> list[Json]:
    """KubeRay would fail such a job for good as soon as it is suspended."""
    shuts_down = "{}.spec.?shutdownAfterJobFinishes.orValue(false) == true"
    return policy(
        "muster-rayjob-clusters",
        on([RayJob], "CREATE", "UPDATE"),
        f"{cel.is_ours(RayJob)} && {names_a_queue('object')} && (oldObject == null"
        f" || !{names_a_queue('oldObject')} || {shuts_down.format('oldObject')})",
        {shuts_down.format("object"): MUST_SHUT_DOWN},
    )


INTEGRATION = Integration(
    jobs=KINDS,
    external=KINDS,
    policies=[*policies(*KINDS), *_shutdown_policy()],
    webhooks=[*webhooks(*KINDS), cleanup.WEBHOOK],
)
