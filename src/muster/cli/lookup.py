"""Reading objects from the cluster, and finding the job that a user has named."""

import asyncio
import difflib
from collections.abc import Iterable, Sequence

import msgspec

from muster.api.k8s.meta import ObjectT, reader
from muster.api.kueue import constants as kueue
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.controller.state import discovery
from muster.integrations.interface import GenericJob
from muster.integrations.registry import JOB_KINDS
from muster.kube.client import Client, Query
from muster.kube.errors import Forbidden, MissingCrds, NotFound, UnmanagedKind
from muster.kube.resource import resource_of
from muster.view import names


async def objects(
    client: Client, kind: type[ObjectT], namespace: str = "", query: Query | None = None
) -> list[ObjectT]:
    if await discovery.is_unmanaged(client, kind):
        raise UnmanagedKind(str(resource_of(kind)))
    return await _list(client, kind, namespace, query)


async def _list(
    client: Client, kind: type[ObjectT], namespace: str, query: Query | None
) -> list[ObjectT]:
    try:
        listed = await client.list(resource_of(kind), msgspec.Raw, namespace, query)
    except NotFound:  # an empty or unknown namespace gives an empty list
        raise MissingCrds([str(resource_of(kind))]) from None
    read = reader(kind)
    return [read(bytes(item)) for item in listed]


async def jobs_of(
    client: Client, kinds: Sequence[type[GenericJob]], namespace: str, *, named: str = ""
) -> list[GenericJob]:
    """List the jobs of these kinds. A missing or forbidden kind is an error only if all are."""
    unmanaged = await discovery.unmanaged_kinds(client, frozenset(kinds))
    if unmanaged >= set(kinds):
        raise UnmanagedKind(str(resource_of(kinds[0])))
    kinds = [kind for kind in kinds if kind not in unmanaged]
    lists = (_list(client, kind, namespace, by_name(named) if named else None) for kind in kinds)
    results = await asyncio.gather(*lists, return_exceptions=True)
    errors = [result for result in results if isinstance(result, BaseException)]
    for error in errors:
        if len(errors) == len(kinds) or not isinstance(error, MissingCrds | Forbidden):
            raise error
    return [job for result in results if isinstance(result, list) for job in result]


def by_name(name: str) -> Query:
    escaped = name.replace("\\", r"\\").replace(",", r"\,").replace("=", r"\=")
    return {"fieldSelector": f"metadata.name={escaped}"}


def workloads_of(job: GenericJob) -> Query:
    return {"labelSelector": f"{kueue.JOB_UID}={job.metadata.uid}"}


def pods_of(job: GenericJob) -> Query:
    return {"labelSelector": job.pod_selector()}


async def find_jobs(client: Client, references: Sequence[str]) -> list[GenericJob]:
    """Resolve every name before a command acts on any. From then on a job is known by its UID."""
    try:
        found = [await _find_job(client, reference) for reference in references]
    except CommandError as error:
        if len(references) == 1:
            raise
        raise CommandError(f"nothing was done for any of the jobs: {error}") from None
    return list({job.metadata.uid: job for job in found}.values())


async def _find_job(client: Client, reference: str) -> GenericJob:
    kinds, name = parse_reference(reference)
    namespace = client.access.namespace
    found = await jobs_of(client, kinds, namespace, named=name)
    if len(found) > 1:
        choices = " or ".join(f"{names.kind_word(type(job))}/{name}" for job in found)
        raise CommandError(f"several jobs are called {name!r}; write {choices}")
    if not found:
        known = [job.metadata.name for job in await jobs_of(client, kinds, namespace)]
        remedy = suggestion(name, known) or "`muster jobs` lists those that there are"
        raise CommandError(f"there is no job {name!r} in namespace {namespace}; {remedy}")
    return found[0]


def parse_reference(reference: str) -> tuple[tuple[type[GenericJob], ...], str]:
    """Split `[KIND/]NAME` into its possible kinds and its name. Kinds are as in kubectl."""
    spelling, slash, name = reference.rpartition("/")
    kinds = tuple(kind for kind in JOB_KINDS if not slash or spelling.lower() in _spellings(kind))
    if not kinds:
        known = ", ".join(map(names.kind_word, JOB_KINDS))
        raise CommandError(
            f"{spelling!r} is not a kind of job ({known}); write NAME or KIND/NAME, and choose the"
            " namespace with -n"
        )
    if not name or not name.isprintable():
        raise CommandError(f"{reference!r} names no job; write NAME or KIND/NAME")
    return kinds, name


def _spellings(kind: type[GenericJob]) -> set[str]:
    group, word = kind.group(), names.kind_word(kind)
    long = {kind.KIND.lower(), kind.PLURAL}
    plain = {word, f"{word}s", *kind.SHORT_NAMES}
    return plain | {f"{name}.{group}" for name in plain | long}


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, sorted(known), n=1)
    return f"did you mean {close[0]!r}?" if close else ""


def handle(job: GenericJob) -> str:
    """The job's name as its user types it: `NAME` or `KIND/NAME`."""
    return names.handle(type(job), job.metadata.name)


def command_for(verb: str, job: GenericJob, target: Target, namespace: str) -> str:
    """A command for the user to paste. `namespace` is the one that their shell defaults to."""
    if job.metadata.namespace != namespace:
        target = target._replace(namespace=job.metadata.namespace)
    return " ".join(["muster", verb, handle(job), *target.spelled()])
