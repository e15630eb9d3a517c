"""CEL for the API server to judge a request by, in webhooks' conditions and in policies."""

from muster.api.k8s.meta import Object
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload


def may(verb: str, kind: type[Object], part: str = "") -> str:
    check = f"authorizer.group('{kind.group()}').resource('{kind.PLURAL}')"
    check += f".subresource('{part}')" if part else ""
    check += ".namespace(request.namespace)" if kind.NAMESPACED else ""
    return f"{check}.check('{verb}').allowed()"


def queue_label(stored: str) -> str:
    """An optional."""
    return f"{stored}.metadata.?labels[?'{kueue.QUEUE}']"


def is_labelled(stored: str) -> str:
    return f"{queue_label(stored)}.orValue('') != ''"


# Whoever may write a Workload's status can admit anything anyway: the controller, and an admin.
IS_ADMIN = may("patch", Workload, "status")
