"""Finding what `--after-ok` and `--after-any` name. From then on it is known by its UID."""

from collections.abc import Sequence

from muster.api.limits import MOST_DEPENDENCIES, require_at_most
from muster.api.sweeps import member_of
from muster.cli.errors import CommandError
from muster.cli.lookup import NoSuchJob, find, handle
from muster.core.sweeps.model import Dependency
from muster.core.workload.info import Outcome
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.view.jobs import JobView, State
from muster.view.names import array_handle


async def find_dependencies(
    client: Client, after_ok: Sequence[str], after_any: Sequence[str]
) -> list[Dependency]:
    found = []
    for references, must_succeed in ((after_ok, True), (after_any, False)):
        for reference in references:
            found += await _find(client, reference, must_succeed)
    require_at_most(MOST_DEPENDENCIES, len(found), "it would wait for", "jobs")
    return found


async def _find(client: Client, reference: str, must_succeed: bool) -> list[Dependency]:
    """What is met already is left out, as it could be deleted before the controller looks."""
    try:
        ((jobs, is_array),) = await find(client, [reference])
    except NoSuchJob as error:
        _require_met(await _deleted(client, reference, error), must_succeed)
        return []
    unmet = [job for job in jobs if not _is_met(job, must_succeed)]
    arrays = {m.array: m for job in jobs if is_array and (m := member_of(job.metadata))}
    missing = sum(each.size for each in arrays.values()) - len(jobs)
    if missing > 0:
        past = await _deleted_members(client, jobs)
        _require_met(past, must_succeed)
        if len(past) >= missing:  # the controller knows nothing of these, so it gets the others
            arrays, missing = {}, 0
    if arrays and (unmet or missing > 0):
        return [Dependency(id_, array_handle(m.name), must_succeed) for id_, m in arrays.items()]
    return [Dependency(job.metadata.uid, handle(job), must_succeed) for job in unmet]


def _is_met(job: GenericJob, must_succeed: bool) -> bool:
    outcome = job.progress().final_outcome
    return outcome is Outcome.SUCCEEDED if must_succeed else outcome is not None


def _require_met(deleted: Sequence[JobView], must_succeed: bool) -> None:
    for view in deleted if must_succeed else ():
        if view.state is not State.SUCCEEDED:
            how = f"failed: {view.reason}" if view.state is State.FAILED else "was cancelled"
            raise CommandError(f"--after-ok can never be met, as {view.handle} {how}")


async def _deleted(client: Client, reference: str, missing: NoSuchJob) -> list[JobView]:
    from muster.cli.past import find_deleted  # the history's client takes a while to import

    return [record.job for record in await find_deleted(client, reference, missing)]


async def _deleted_members(client: Client, live: Sequence[GenericJob]) -> list[JobView]:
    from muster.cli.past import deleted_members

    return [record.job for record in await deleted_members(client, live)]
