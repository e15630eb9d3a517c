"""Starting and stopping the local cluster.

Every command asks `is_up()`, so what only `up` and `down` need is imported when they are called.
"""

import contextlib
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from muster.local.description import Cluster
from muster.local.errors import LocalClusterError
from muster.local.layout import Layout

if TYPE_CHECKING:
    from muster.kube.client import Client
    from muster.kube.kubeconfig import Access

__all__ = [
    "Cluster",
    "LocalClusterError",
    "down",
    "home",
    "is_up",
    "kubeconfig",
    "serves",
    "up",
    "volumes",
]


def home() -> Path:
    if named := os.environ.get("MUSTER_HOME"):
        return Path(named).expanduser().absolute()
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state).absolute() / "muster"


def kubeconfig() -> Path:
    """The admin's kubeconfig. It exists while the cluster is up, and is new at each `up`."""
    return Layout(home()).kubeconfig


def history() -> Path:
    return Layout(home()).history


def volumes() -> Path:
    return Layout(home()).volumes


def is_up() -> bool:
    return Layout(home()).is_up()


def serves(access: "Access") -> bool:
    """Whether this is the local cluster, which `$KUBECONFIG` may name just as `--local` does."""
    from muster.kube.kubeconfig import load

    return is_up() and load([kubeconfig()]).server == access.server


async def up(
    *,
    nodes: int | None = None,
    gpus_per_node: int | None = None,
    binaries: Path | None = None,
    controller: Sequence[str] = (),
    prepare: Callable[["Client"], Awaitable[object]] | None = None,
) -> Cluster:
    """Start the cluster in the background, unless it is up. A failure leaves nothing running.

    A number that is None is as it was last time. `prepare` is awaited once the API server is ready
    and the nodes are registered, before any controller runs; what it raises is raised from here.
    `controller` is then run with `--listen HOST:PORT` appended, and must come to serve `/readyz`.
    """
    from muster.local import launch
    from muster.local.shape import Shape

    with _with_remedy():
        shape = Shape(nodes, gpus_per_node)
        return await launch.up(Layout(home()), shape, binaries, controller, prepare)


async def down(delete: bool = False) -> bool:
    """Stop the cluster, and with `delete` remove its data. Says whether it was running."""
    from muster.local import launch

    with _with_remedy():
        return await launch.down(Layout(home()), delete=delete)


@contextlib.contextmanager
def _with_remedy() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LocalClusterError(
            f"cannot use {error.filename or home()}: {error.strerror or error}. "
            "Mend that, or set $MUSTER_HOME to another folder."
        ) from error
