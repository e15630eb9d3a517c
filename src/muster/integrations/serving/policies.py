"""The policy by which the pod of a labelled parent cannot start unqueued while muster is down.

Nothing on a new pod shows its parent's labels, so a webhook that fails closed would hold up the
pods of every Deployment. A policy can take the labelled parents as its parameters instead.
"""

from muster.api.installation.policies import on, policy, with_params
from muster.api.k8s.meta import Json, Object
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.integrations.pods.expressions import has_gate, is_controlled_by, outside_system


def gated_if_labelled(parent: type[Object], is_its_own: str, own_namespace: str) -> list[Json]:
    """`is_its_own` is CEL about the parent, `params`, and the pod's controller, `r`."""
    message = (
        f"this {parent.KIND} has the label {kueue.QUEUE}, and muster's webhook has not queued its"
        " pod; Kubernetes tries again, and succeeds once muster is back"
    )
    guard = policy(
        f"muster-pods-of-{parent.PLURAL}",
        on([Pod], "CREATE"),
        f"!{has_gate('object')}",
        {f"!{is_controlled_by(is_its_own)}": message},
    )
    rule, binding = with_params(guard, parent)
    rule["spec"]["matchConstraints"]["namespaceSelector"] = outside_system(own_namespace)
    label = {"key": kueue.QUEUE}
    is_labelled = [label | {"operator": "Exists"}, label | {"operator": "NotIn", "values": [""]}]
    binding["spec"]["paramRef"]["selector"] = {"matchExpressions": is_labelled}
    return [rule, binding]
