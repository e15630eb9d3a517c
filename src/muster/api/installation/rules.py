"""The rules of a Role or a ClusterRole."""

from collections.abc import Iterable

from muster.api.installation import names as installation
from muster.api.k8s.meta import Json, Object

READ = "get list watch"
WRITE = "create update patch delete deletecollection"


def allow(
    verbs: str, *kinds: type[Object] | str, part: str = "", named: Iterable[str] = ()
) -> list[Json]:
    """RBAC rules for these kinds, one for each API group. `part` is a subresource."""
    only = {"resourceNames": list(named)} if named else {}
    return [
        {
            "apiGroups": [group],
            "resources": [f"{plural}/{part}" if part else plural for plural in plurals],
            **only,
            "verbs": verbs.split(),
        }
        for group, plurals in installation.by_group(kinds).items()
    ]
