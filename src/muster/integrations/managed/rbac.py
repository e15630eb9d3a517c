"""What the controller must be allowed to do for a kind of managed job."""

from muster.api.installation.rules import allow
from muster.api.k8s.meta import Json
from muster.integrations.managed.job import ManagedJob


def managed_rules(*kinds: type[ManagedJob]) -> list[Json]:
    return [
        # To delete a job whose time to live is over.
        *allow("delete", *kinds),
        # Some clusters require this for creating an object that blocks its owner's deletion.
        *allow("update", *kinds, part="finalizers"),
    ]
