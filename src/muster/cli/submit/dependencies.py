"""Finding what `--after-ok` and `--after-any` name. From then on it is known by its UID."""

from collections.abc import Sequence

from muster.api.limits import MOST_DEPENDENCIES, require_at_most
from muster.api.sweeps import member_of
from muster.cli.lookup import array_handle, find, handle
from muster.core.sweeps.model import Dependency
from muster.core.workload.info import Outcome
from muster.integrations.interface import GenericJob
from muster.kube.client import Client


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

    def is_met(job: GenericJob) -> bool:
        outcome = job.progress().outcome
        return outcome is Outcome.SUCCEEDED if must_succeed else outcome is not None

    (found,) = await find(client, [reference])
    if not found.is_array:
        unmet = (job for job in found.jobs if not is_met(job))
        return [Dependency(job.metadata.uid, handle(job), must_succeed) for job in unmet]
    arrays = {m.array: m for job in found.jobs if (m := member_of(job.metadata))}
    is_whole = len(found.jobs) >= sum(each.size for each in arrays.values())
    if is_whole and all(map(is_met, found.jobs)):
        return []
    return [Dependency(id_, array_handle(m.name), must_succeed) for id_, m in arrays.items()]
