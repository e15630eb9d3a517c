"""What muster watches for LeaderWorkerSets, in a cluster that has their CRD and controller."""

from muster import keys
from muster.integrations.composed.composition import Composition
from muster.integrations.integration import Integration, PodHook
from muster.integrations.leaderworkerset import job
from muster.integrations.leaderworkerset import schema as lws
from muster.integrations.pods.expressions import has_label

INTEGRATION = Integration(
    external=[lws.LeaderWorkerSet],
    compositions=[
        Composition(
            kind=job.Group,
            key_of=job.key_of,
            compose=job.compose,
            parent=lws.LeaderWorkerSet,
            role_of=job.role_in_group,
        )
    ],
    # Its StatefulSets have its labels, so their policy guards its pods while muster is down.
    pod_hooks=[
        PodHook(
            claim=job.claim,
            may_claim=has_label(lws.NAME),
            named=job.named_parent,
            fixed=[keys.PARENT, keys.PARENT_QUEUE, lws.GROUP_INDEX, lws.WORKER_INDEX],
        )
    ],
)
