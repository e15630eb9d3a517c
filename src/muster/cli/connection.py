"""Choosing the cluster that a command talks to, and explaining a failure to connect."""

import contextlib
import dataclasses
import os
import re
from collections.abc import AsyncIterator, Iterator

from muster.cli import local_cluster
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import BadConfig, Forbidden, Unauthorized, Unreachable
from muster.kube.kubeconfig import Access
from muster.local import cluster

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_HOW_TO_CHOOSE = (
    "Choose a cluster with --kubeconfig and --context, or the one on this machine with --local."
)


def choose(target: Target) -> Access:
    """`--kubeconfig`, else `$KUBECONFIG`, else the local cluster if it is up, else kubectl's."""
    path = target.kubeconfig
    # The local cluster has one context, so `--context` must mean kubectl's kubeconfig.
    elsewhere = path or target.context or os.environ.get("KUBECONFIG")
    if target.local or (not elsewhere and cluster.is_up()):
        path = cluster.kubeconfig()
    try:
        access = kubeconfig.find(path, target.context)
    except BadConfig as error:
        raise CommandError(f"{error}. {_HOW_TO_CHOOSE}") from None
    return dataclasses.replace(access, namespace=target.namespace or access.namespace)


def check(target: Target) -> None:
    if target.local and (target.kubeconfig or target.context):
        other = "--kubeconfig" if target.kubeconfig else "--context"
        raise CommandError(f"--local and {other} each choose a cluster; give only one")
    if target.namespace and not _NAMESPACE.fullmatch(target.namespace):
        raise CommandError(
            f"--namespace is {target.namespace!r}; a namespace's name has up to 63 lower-case"
            " letters, digits and hyphens"
        )


async def ensure_cluster(target: Target) -> Access:
    """Like `choose`, but with `--local` it first starts the local cluster if need be."""
    check(target)
    if target.local and not cluster.is_up():
        await local_cluster.start()
    return choose(target)


def is_local(access: Access) -> bool:
    return cluster.serves(access)


@contextlib.asynccontextmanager
async def connect(target: Target) -> AsyncIterator[Client]:
    access = await ensure_cluster(target)
    with with_remedies(access):
        async with Client(access) as client:
            yield client


@contextlib.contextmanager
def with_remedies(access: Access) -> Iterator[None]:
    """Add the remedy to the failures that any request can meet."""
    try:
        yield
    except Unauthorized:
        raise CommandError(
            f"{access.server.server} refused the credentials of {access.origin}: they are wrong or"
            " have expired. Log in to the cluster again, or get a new kubeconfig."
        ) from None
    except Forbidden as error:
        raise CommandError(
            f"{error}. Ask the cluster's administrator, or choose another namespace with -n."
        ) from None
    except Unreachable as error:
        raise CommandError(
            f"{error}. That is the cluster of {access.origin}. Check that it is up and within"
            " reach, or use the one on this machine with --local."
        ) from None
