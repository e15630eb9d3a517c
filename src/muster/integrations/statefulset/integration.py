"""What muster watches and installs for StatefulSets."""

from functools import partial

from muster import keys
from muster.api.installation.rules import READ, allow
from muster.integrations.composed.composition import Composition
from muster.integrations.integration import Integration, PodHook
from muster.integrations.pods.expressions import is_controlled_by
from muster.integrations.serving.policies import gated_if_labelled
from muster.integrations.statefulset import job
from muster.integrations.statefulset.schema import StatefulSet

INTEGRATION = Integration(
    compositions=[
        Composition(
            kind=job.StatefulSetJob,
            key_of=job.key_of,
            compose=job.compose,
            parent=StatefulSet,
            role_of=job.role_by_claims,
        )
    ],
    pod_hooks=[
        PodHook(
            claim=job.claim,
            may_claim=is_controlled_by("r.apiVersion == 'apps/v1' && r.kind == 'StatefulSet'"),
            owners=[StatefulSet],
            fixed=[keys.PARENT, keys.PARENT_QUEUE],
            policies=partial(gated_if_labelled, StatefulSet, "r.uid == params.metadata.uid"),
        )
    ],
    controller_rules=allow(READ, StatefulSet),
)
