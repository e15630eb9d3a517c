"""How one kind of job is made from pods."""

from collections.abc import Callable

from msgspec import Struct

from muster.api.k8s.meta import Object
from muster.api.k8s.pod import Pod
from muster.integrations.composed.job import ComposedJob, Parts
from muster.integrations.composed.key import JobKey
from muster.integrations.composed.roles import role_by_shape


class Composition(Struct, frozen=True, kw_only=True):
    """All its functions are pure, and none may raise."""

    kind: type[ComposedJob]
    # The job of a pod that the webhook has gated, or None if that is not of this kind. The key has
    # the pod's namespace, and the kind's `COMPOSITION`.
    key_of: Callable[[Pod], JobKey | None]
    # None if there is no such job any more. It is called while a pod or a Workload has the key.
    compose: Callable[[Parts], ComposedJob | None]
    # The kind of object that `JobKey.parent` names. The integration needs the right to watch it.
    parent: type[Object] | None = None
    role_of: Callable[[Pod], str] = role_by_shape  # a valid label value
    is_fallback: bool = False  # it is asked about a pod only after the other kinds
