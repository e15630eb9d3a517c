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
from muster.view import names as words


async def objects(
    client: Client, kind: type[ObjectT], namespace: str = "", query: Query | None = None
) -> list[ObjectT]:
    if await discovery.is_unmanaged(client, kind):
        raise UnmanagedKind(str(resource_of(kind)))
    return await _listed(client, kind, namespace, query)


async def _listed(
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
    """A kind that the cluster lacks, or hides from this user, is an error only if all are."""
    alone = await discovery.unmanaged_kinds(client, frozenset(kinds))
    if alone >= set(kinds):
        raise UnmanagedKind(str(resource_of(kinds[0])))
    kinds = [kind for kind in kinds if kind not in alone]
    lists = (_listed(client, kind, namespace, by_name(named) if named else None) for kind in kinds)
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
    """All of them, before anything is done to one. From here on a job goes by its UID."""
    found = [await _find_job(client, reference) for reference in references]
    return list({job.metadata.uid: job for job in found}.values())


async def _find_job(client: Client, reference: str) -> GenericJob:
    kinds, name = parse_reference(reference)
    namespace = client.access.namespace
    found = await jobs_of(client, kinds, namespace, named=name)
    if len(found) > 1:
        choices = " or ".join(f"{words.kind_word(type(job))}/{name}" for job in found)
        raise CommandError(f"several jobs are called {name!r}; write {choices}")
    if not found:
        known = [job.metadata.name for job in await jobs_of(client, kinds, namespace)]
        remedy = suggestion(name, known) or "`muster jobs` lists those that there are"
        raise CommandError(f"there is no job {name!r} in namespace {namespace}; {remedy}")
    return found[0]


def parse_reference(reference: str) -> tuple[tuple[type[GenericJob], ...], str]:
    """The kinds that it may be of, and its name. A kind is spelled as for kubectl."""
    spelling, slash, name = reference.rpartition("/")
    kinds = tuple(kind for kind in JOB_KINDS if not slash or spelling.lower() in _spellings(kind))
    if not kinds:
        known = ", ".join(map(words.kind_word, JOB_KINDS))
        raise CommandError(
            f"{spelling!r} is not a kind of job ({known}); write NAME or KIND/NAME, and choose the"
            " namespace with -n"
        )
    if not name or not name.isprintable():
        raise CommandError(f"{reference!r} names no job; write NAME or KIND/NAME")
    return kinds, name


def _spellings(kind: type[GenericJob]) -> set[str]:
    group, word = kind.group(), words.kind_word(kind)
    long = {kind.KIND.lower(), kind.PLURAL}
    plain = {word, f"{word}s", *kind.SHORT_NAMES}
    return plain | {f"{name}.{group}" for name in plain | long}


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, sorted(known), n=1)
    return f"did you mean {close[0]!r}?" if close else ""


def handle(job: GenericJob) -> str:
    """What its user calls it."""
    return words.handle(type(job), job.metadata.name)


def command_for(verb: str, job: GenericJob, target: Target, namespace: str) -> str:
    """A command to paste, which reaches the job from a shell whose own namespace is given."""
    if job.metadata.namespace != namespace:
        target = target._replace(namespace=job.metadata.namespace)
    return " ".join(["muster", verb, handle(job), *target.spelled()])
