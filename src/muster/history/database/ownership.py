"""A database belongs to the first cluster that writes to it.

A second would take the first one's jobs for deleted, and show them to its own users.
"""

from sqlalchemy import Connection, insert, select

from muster.history.database.schema import cluster
from muster.history.errors import OtherCluster


def require(connection: Connection, uid: str, *, claims: bool) -> None:
    """One that `claims` holds the writers' lock."""
    owner = connection.scalar(select(cluster.c.uid))
    if owner is None and claims:
        connection.execute(insert(cluster), {"uid": uid})
    elif owner not in (None, uid):
        raise OtherCluster(
            f"it belongs to another cluster, whose namespace kube-system has the UID {owner}. Give"
            " this cluster a database of its own or, if it replaces that cluster, run this in the"
            f" database: UPDATE cluster SET uid = '{uid}'"
        )
