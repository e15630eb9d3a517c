"""Finding the jobs that a user has named."""

import contextlib
import difflib
import fnmatch
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from muster import keys
from muster.api.k8s.meta import Object
from muster.api.sweeps import member_of
from muster.cli.composed import composed_jobs
from muster.cli.errors import CommandError
from muster.cli.objects import jobs_of
from muster.cli.options import Target
from muster.integrations.composed.job import ComposedJob
from muster.integrations.interface import GenericJob
from muster.integrations.registry import COMPOSED_KINDS, JOB_KINDS
from muster.kube.client import Client
from muster.view import names
from muster.view.names import array_handle

KINDS = (*JOB_KINDS, *COMPOSED_KINDS)
FEW_NAMES = 3  # with more, one list of all jobs is quicker than asking for each
GLOB = re.compile(r"[*?\[]")


class NoSuchJob(CommandError):
    """No job that exists now has this name."""


class Found(NamedTuple):
    jobs: list[GenericJob]
    is_array: bool  # they were named as whole arrays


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
        is_plain = not arrays_only and not GLOB.search(name)
        asks_by_name = is_plain and len(references) <= FEW_NAMES
        if asks_by_name and (named := await _stored_jobs(client, kinds, named=name)):
            return _match(name, named, namespace)
        if kinds not in listings:
            listings[kinds] = await all_jobs(client, kinds)
        return _match(name, listings[kinds], namespace, arrays_only=arrays_only)

    try:
        return [await find_one(reference) for reference in references]
    except CommandError as error:
        if len(references) == 1:
            raise
        raise type(error)(f"nothing was done for any of the jobs: {error}") from None


async def all_jobs(client: Client, kinds: Sequence[type[GenericJob]] = KINDS) -> list[GenericJob]:
    """Those of the client's namespace."""
    jobs = await _stored_jobs(client, kinds)
    if not all(kind.is_stored() for kind in kinds):
        jobs += (job for job in await composed_jobs(client) if type(job) in kinds)
    return jobs


async def _stored_jobs(
    client: Client, kinds: Sequence[type[GenericJob]], named: str = ""
) -> list[GenericJob]:
    stored = [kind for kind in kinds if kind.is_stored()]
    return await jobs_of(client, stored, client.access.namespace, named=named) if stored else []


def _match(
    name: str, jobs: Sequence[GenericJob], namespace: str, *, arrays_only: bool = False
) -> Found:
    """A job's own name comes before an array's. A glob matches only jobs that are in a queue."""
    if is_glob := bool(GLOB.search(name)):
        jobs = [job for job in jobs if job.queue_name()]
    fits = re.compile(fnmatch.translate(name)).match if is_glob else name.__eq__
    named = [job for job in jobs if fits(job.metadata.name) or job.metadata.uid == name]
    if not is_glob:
        named = [job for job in named if job.is_stored()] or named or _with_pod(name, jobs)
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
    if any(isinstance(job, ComposedJob) and job.key.parent == name for job in jobs):
        remedy = f"each of its replicas is a job, so write '{name}-*'"
    what = "array" if arrays_only else "job"
    what = f"no {what} matches" if is_glob else f"there is no {what}"
    raise NoSuchJob(f"{what} {name!r} in namespace {namespace}; {remedy}")


def _with_pod(name: str, jobs: Iterable[GenericJob]) -> list[GenericJob]:
    """The users of a job that is made of pods may know only the pods' names."""
    composed = (job for job in jobs if isinstance(job, ComposedJob))
    return [job for job in composed if any(pod.metadata.name == name for pod in job.pods)]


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
    kinds = tuple(kind for kind in KINDS if not slash or spelling.lower() in spellings(kind))
    if not kinds:
        known = ", ".join(dict.fromkeys(map(names.kind_word, KINDS)))
        raise NoSuchJob(
            f"{spelling!r} is not a kind of job ({known}); write NAME or KIND/NAME, and choose the"
            " namespace with -n"
        )
    if not name or not name.isprintable():
        raise CommandError(f"{reference!r} names no job; write NAME or KIND/NAME")
    return kinds, name


def spellings(kind: type[Object]) -> set[str]:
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
