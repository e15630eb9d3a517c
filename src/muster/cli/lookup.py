"""Reading objects from the cluster, and finding the jobs that a user has named."""

import asyncio
import contextlib
import difflib
import fnmatch
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from muster import keys
from muster.api.k8s.meta import ObjectT, reader
from muster.api.kueue import constants as kueue
from muster.api.sweeps import member_of
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.controller.state import discovery
from muster.integrations.interface import GenericJob
from muster.integrations.registry import JOB_KINDS
from muster.kube.client import Client, Page, Query
from muster.kube.errors import ApiError, Forbidden, LostReply, MissingCrds, NotFound, UnmanagedKind
from muster.kube.resource import resource_of
from muster.view import names
from muster.view.names import array_handle

FEW_NAMES = 3  # with more, one list of all jobs is quicker than asking for each
_GLOB = re.compile(r"[*?\[]")


class NoSuchJob(CommandError):
    """No job that exists now has this name."""


class Found(NamedTuple):
    jobs: list[GenericJob]
    is_array: bool  # they were named as whole arrays


async def objects(
    client: Client,
    kind: type[ObjectT],
    namespace: str = "",
    query: Query | None = None,
    *,
    cached: bool = False,
) -> list[ObjectT]:
    if await discovery.is_unmanaged(client, kind):
        raise UnmanagedKind(str(resource_of(kind)))
    return await _list(client, kind, namespace, query, cached=cached)


async def _list(
    client: Client, kind: type[ObjectT], namespace: str, query: Query | None, *, cached: bool
) -> list[ObjectT]:
    """With `cached`, a list of more than a page comes from the API server's memory.

    That is several times as fast, and may be a moment old.
    """
    read, resource = reader(kind), resource_of(kind)  # it cleans each object, so no reply need be
    listed: list[ObjectT] = []
    try:
        async for page in client.pages(resource, msgspec.Raw, namespace, query, intact=True):
            if cached and page.metadata.next_page and not listed:
                # The cache may still be filling, or be too slow for one reply. Pages always work.
                with contextlib.suppress(ApiError, LostReply):
                    any_version = {**(query or {}), "resourceVersion": "0"}
                    path = resource.path(namespace)
                    whole = await client.read(path, Page[msgspec.Raw], any_version, intact=True)
                    return [read(bytes(item)) for item in whole.items or ()]
            listed += (read(bytes(item)) for item in page.items or ())
    except NotFound:  # an empty or unknown namespace gives an empty list
        raise MissingCrds([str(resource)]) from None
    return listed


async def jobs_of(
    client: Client,
    kinds: Sequence[type[GenericJob]],
    namespace: str,
    *,
    named: str = "",
    cached: bool = False,
) -> list[GenericJob]:
    """List the jobs of these kinds. A missing or forbidden kind is an error only if all are."""
    unmanaged = await discovery.unmanaged_kinds(client, frozenset(kinds))
    if unmanaged >= set(kinds):
        raise UnmanagedKind(str(resource_of(kinds[0])))
    kinds = [kind for kind in kinds if kind not in unmanaged]
    query = by_name(named) if named else None
    lists = (_list(client, kind, namespace, query, cached=cached) for kind in kinds)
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
    """The jobs that these names, arrays and globs stand for, each once."""
    return each_once(await find(client, references))


def each_once(found: Iterable[Found]) -> list[GenericJob]:
    return list({job.metadata.uid: job for each in found for job in each.jobs}.values())


async def find(client: Client, references: Sequence[str]) -> list[Found]:
    """Resolve every name before a command acts on any. From then on a job is known by its UID."""
    namespace = client.access.namespace
    listings: dict[tuple[type[GenericJob], ...], list[GenericJob]] = {}

    async def find_one(reference: str) -> Found:
        name = reference.removeprefix(array_handle(""))
        arrays_only = name != reference
        kinds, name = parse_reference(name)
        is_plain = not arrays_only and not _GLOB.search(name)
        asks_by_name = is_plain and len(references) <= FEW_NAMES
        if asks_by_name and (named := await jobs_of(client, kinds, namespace, named=name)):
            return _match(name, named, namespace)
        if kinds not in listings:
            listings[kinds] = await jobs_of(client, kinds, namespace)
        return _match(name, listings[kinds], namespace, arrays_only=arrays_only)

    try:
        return [await find_one(reference) for reference in references]
    except CommandError as error:
        if len(references) == 1:
            raise
        raise type(error)(f"nothing was done for any of the jobs: {error}") from None


def _match(
    name: str, jobs: Sequence[GenericJob], namespace: str, *, arrays_only: bool = False
) -> Found:
    """A job's own name comes before an array's. A glob matches only jobs that are in a queue."""
    if is_glob := bool(_GLOB.search(name)):
        jobs = [job for job in jobs if job.queue_name()]
    fits = re.compile(fnmatch.translate(name)).match if is_glob else name.__eq__
    named = [job for job in jobs if fits(job.metadata.name) or job.metadata.uid == name]
    named = [] if arrays_only else named
    if len(named) > 1 and not is_glob:
        choices = " or ".join(f"{names.kind_word(type(job))}/{name}" for job in named)
        raise CommandError(f"several jobs are called {name!r}; write {choices}")
    if named and not is_glob:
        return Found(named, is_array=False)
    members = [job for job in jobs if (array := array_of(job)) and fits(array)]
    if found := {job.metadata.uid: job for job in (*named, *members)}:
        return Found(sorted(found.values(), key=_in_order), is_array=not named)
    if (lettered := names.with_letter_first(name)) != name:
        with contextlib.suppress(NoSuchJob):
            return _match(lettered, jobs, namespace, arrays_only=arrays_only)
    known = {array_of(job) or job.metadata.name for job in jobs}
    remedy = suggestion(name, known) or "`muster jobs` lists those that there are"
    what = "array" if arrays_only else "job"
    what = f"no {what} matches" if is_glob else f"there is no {what}"
    raise NoSuchJob(f"{what} {name!r} in namespace {namespace}; {remedy}")


def array_of(job: GenericJob) -> str:
    return job.metadata.labels.get(keys.ARRAY, "")


def common_array(jobs: Sequence[GenericJob]) -> str:
    """The array that these jobs make up, if they are several and are all of one."""
    arrays = set(map(array_of, jobs))
    return arrays.pop() if len(arrays) == 1 and len(jobs) > 1 else ""


def _in_order(job: GenericJob) -> tuple[str, int, str]:
    member, name = member_of(job.metadata), job.metadata.name
    return (member.name, member.index, name) if member else (name, 0, name)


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


def command_for(
    verb: str, job: GenericJob, target: Target, namespace: str, *, whole_array: bool = False
) -> str:
    """A command for the user to paste. `namespace` is the one that their shell defaults to."""
    if job.metadata.namespace != namespace:
        target = target._replace(namespace=job.metadata.namespace)
    name = array_handle(array_of(job)) if whole_array else handle(job)
    return " ".join(["muster", verb, name, *target.spelled()])
