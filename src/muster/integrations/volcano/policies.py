"""The admission policy that limits who may send a Command to a Queue."""

from muster.api.installation.policies import on, policy
from muster.api.k8s.meta import Json
from muster.api.kueue.expressions import may
from muster.integrations.volcano.command import Command
from muster.integrations.volcano.queue import Queue


def policies() -> list[Json]:
    """A Command lives in a namespace, and can open or close a Queue of the whole cluster."""
    return policy(
        "muster-commands",
        on([Command], "CREATE", "UPDATE"),
        f"!{may('update', Queue)}",
        {
            f"object.?target.?kind.orValue('') != '{Queue.KIND}'": (
                "only those who may edit a Queue may send it a Command; ask a batch admin"
            )
        },
    )
