"""What muster watches and installs for Deployments."""

from functools import partial

from muster import keys
from muster.api.installation.rules import READ, allow
from muster.integrations.composed.composition import Composition
from muster.integrations.composed.roles import only_role
from muster.integrations.deployment import job
from muster.integrations.deployment.job import Deployment, Replica, ReplicaSet
from muster.integrations.integration import Integration, PodHook
from muster.integrations.pods.expressions import is_controlled_by
from muster.integrations.serving.policies import gated_if_labelled

_IS_REPLICA_SET = "r.apiVersion == 'apps/v1' && r.kind == 'ReplicaSet'"
_HASH = "object.metadata.?labels[?'pod-template-hash'].orValue('')"
_IS_ITS_OWN = f"{_IS_REPLICA_SET} && r.name == params.metadata.name + '-' + {_HASH}"

INTEGRATION = Integration(
    compositions=[
        Composition(
            kind=Replica,
            key_of=job.key_of,
            compose=job.compose,
            parent=Deployment,
            role_of=only_role,
        )
    ],
    pod_hooks=[
        PodHook(
            claim=job.claim,
            may_claim=is_controlled_by(_IS_REPLICA_SET),
            owners=[ReplicaSet, Deployment],
            fixed=[keys.PARENT, keys.PARENT_QUEUE],
            policies=partial(gated_if_labelled, Deployment, _IS_ITS_OWN),
        )
    ],
    controller_rules=[*allow(READ, Deployment), *allow("get", ReplicaSet)],
)
