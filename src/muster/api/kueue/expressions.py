"""CEL expressions about queues, for webhooks' match conditions and for admission policies."""

from muster import keys
from muster.api.k8s.meta import Object
from muster.api.kueue import constants as kueue
from muster.api.kueue.grants import VOLCANO_QUEUE_ANNOTATION
from muster.api.kueue.workload import Workload


def may(verb: str, kind: type[Object], part: str = "") -> str:
    """CEL that is true if the request's user may do this. `part` is a subresource."""
    check = f"authorizer.group('{kind.group()}').resource('{kind.PLURAL}')"
    check += f".subresource('{part}')" if part else ""
    check += ".namespace(request.namespace)" if kind.NAMESPACED else ""
    return f"{check}.check('{verb}').allowed()"


def queue_label(stored: str) -> str:
    """CEL for the queue label of `object` or `oldObject`, as an optional."""
    return f"{stored}.metadata.?labels[?'{kueue.QUEUE}']"


def is_labelled(stored: str) -> str:
    return f"{queue_label(stored)}.orValue('') != ''"


def names_a_queue(stored: str) -> str:
    """By the label, or by Volcano's annotation."""
    volcano_queue = f"{stored}.metadata.?annotations[?'{VOLCANO_QUEUE_ANNOTATION}']"
    return f"({is_labelled(stored)} || {volcano_queue}.orValue('') != '')"


# True of the controller and of admins. Whoever may write a Workload's status can admit any job, so
# no policy needs to restrict them.
IS_ADMIN = may("patch", Workload, "status")
# For a policy whose params are the namespace's LocalQueues.
IS_NOT_EXCLUSIVE = (
    f"params.metadata.?annotations[?'{keys.EXCLUSIVE}'].orValue('').lowerAscii() == 'false'"
)
# For one whose param is the Volcano Queue `default`. Only muster gives a Queue conditions, so this
# is true while Volcano still runs.
HAS_NO_VOLCANO_QUEUE = (
    "!has(namespaceObject.metadata.annotations)"
    f" || namespaceObject.metadata.annotations[?'{VOLCANO_QUEUE_ANNOTATION}'].orValue('') == ''"
    " || !params.?status.?conditions.hasValue()"
)
