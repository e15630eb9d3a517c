"""Others' PodGroups. Volcano's CRD is installed with its other kinds."""

from muster import keys
from muster.api.installation.rules import READ, WRITE, allow
from muster.integrations.integration import Integration, PodHook
from muster.integrations.pods.expressions import has_label
from muster.integrations.scheduler_groups import coscheduling, volcano, webhook
from muster.integrations.scheduler_groups.webhook import names_scheduler

_IS_COSCHEDULED = has_label(coscheduling.LABEL)

INTEGRATION = Integration(
    compositions=[volcano.COMPOSITION, coscheduling.COMPOSITION],
    external=[coscheduling.PodGroup],
    controller_rules=allow("patch", coscheduling.PodGroup, part="status"),
    user_rules=allow(f"{READ} {WRITE}", coscheduling.PodGroup),
    policies=webhook.policies(),
    webhooks=[webhook.RESCHEDULE, webhook.REAPPLY],
    pod_hooks=[
        PodHook(
            claim=volcano.claim,
            may_claim=names_scheduler(volcano.SCHEDULER),
            fixed=[keys.POD_GROUP],
        ),
        PodHook(
            claim=coscheduling.claim,
            may_claim=_IS_COSCHEDULED,
            must_claim=f"{_IS_COSCHEDULED} && {names_scheduler(coscheduling.SCHEDULER)}",
            needs=coscheduling.kind_needed,
        ),
    ],
    controllers="muster.integrations.scheduler_groups.controllers.setup",
)
