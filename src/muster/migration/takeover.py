"""What an installation does about incumbents: refuse, leave their API group alone, or take over.

A take-over ends by marking the CRDs as muster's. Until then no muster controller touches their
objects, and running it again goes on from wherever it stopped.
"""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from muster.api.errors import BadField
from muster.api.k8s.crd import Definition
from muster.api.k8s.meta import Object
from muster.api.kueue.workload import Workload
from muster.controller.state.discovery import Kinds
from muster.install import apply as install_apply
from muster.install import crds
from muster.install.objects import list_as
from muster.integrations.integration import Incumbent
from muster.integrations.registry import INCUMBENTS
from muster.integrations.workload.integration import KUEUE
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFound
from muster.kube.informer import key_of
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import CRDS, resource_of
from muster.migration import adopt, inventory, shutdown
from muster.migration.detect import Detected, blockers_of, detect
from muster.migration.plan import crds as takeover_crds
from muster.migration.plan import safeguards
from muster.migration.plan.incumbents import Deployment, Presence, model_of

MOST_OBSTACLES_SHOWN = 20
_KUEUE_IS_NEEDED = f"{KUEUE.group} cannot be left alone, since muster keeps its state in Workloads"


class TakeoverPlan(NamedTuple):
    """The incumbents to take over from, and the kinds that stay with the others."""

    taken: list[Presence]
    unmanaged: Kinds

    @property
    def controllers(self) -> list[Deployment]:
        return [controller for each in self.taken for controller in each.controllers]


def incumbents_named(groups: Collection[str]) -> list[Incumbent]:
    incumbents = []
    for group in groups:
        incumbent = next((each for each in INCUMBENTS if each.has(group)), None)
        if incumbent is KUEUE:
            raise BadField(f"{_KUEUE_IS_NEEDED}; uninstall Kueue, or use --take-over")
        if incumbent is None:
            choices = " or ".join(each.group for each in INCUMBENTS if each is not KUEUE)
            raise BadField(f"--leave is {group[:60]!r}; write {choices}")
        incumbents.append(incumbent)
    return incumbents


async def plan(
    client: Client, leave: Collection[Incumbent], *, take_over: bool, abandon: Collection[str] = ()
) -> TakeoverPlan:
    """It changes nothing, and raises `KubeError` if the installation must not go ahead.

    `abandon` names kinds whose objects may go on depending on what is taken over.
    """
    found = await detect(client)
    if not take_over:
        leave = [*leave, *(each.incumbent for each in found.incumbents if _was_left(each, found))]
    unmanaged = frozenset(kind for incumbent in leave for kind in incumbent.kinds)
    if ours := [d for d in map(found.definition, unmanaged) if d and d.is_ours]:
        names = ", ".join(sorted(definition.metadata.name for definition in ours))
        raise KubeError(f"muster serves {names} already; leave out --leave, or delete those CRDs")
    taken = [each for each in found.incumbents if each.incumbent not in leave]
    if taken and not take_over:
        raise KubeError(_refusal(taken))
    if taken:
        await _refuse_harm(client, found, TakeoverPlan(taken, unmanaged), abandon)
    return TakeoverPlan(taken, unmanaged)


async def carry_out(client: Client, plan: TakeoverPlan, say: Callable[[str], None]) -> list[str]:
    """Returns the names of muster's CRDs, once they are served."""
    theirs = {kind: d for each in plan.taken for d in each.definitions if (kind := model_of(d))}
    kinds = frozenset(theirs)
    for incumbent in INCUMBENTS:
        if not plan.unmanaged.isdisjoint(incumbent.kinds):
            say(f"leaving {incumbent.group} alone")
    if theirs:
        await install_apply.apply(client, safeguards.crd_policy())
    if Workload in theirs:
        await install_apply.apply(client, [safeguards.unanswered_webhook()])
    for each in plan.taken:
        say(f"stopping {each.incumbent.title}")
        await shutdown.shut_down(client, each)
    if theirs:
        await crds.write_crds(client, but=kinds | plan.unmanaged)
        await _swap_crds(client, theirs)
        for each in plan.taken:
            if each.incumbent is KUEUE:
                await shutdown.drop_kueues_finalizers(client, each)
        say("adopting the jobs")
        await adopt.adopt(client, kinds, plan.unmanaged)
    if not plan.taken:
        return await crds.install_crds(client, but=plan.unmanaged)
    names = await crds.write_crds(client, but=plan.unmanaged)
    say("taken over. `muster check` lists what muster ignores.")
    return names


def _was_left(presence: Presence, found: Detected) -> bool:
    """Whether an earlier installation left it alone, so that an upgrade needs no `--leave`."""
    ours = found.our_kinds()
    categories = (definition.spec.names.categories for definition in presence.definitions)
    is_arriving = any(takeover_crds.ARRIVING in each for each in categories)
    return Workload in ours and ours.isdisjoint(presence.incumbent.kinds) and not is_arriving


def _refusal(found: Sequence[Presence]) -> str:
    lines = ["nothing was installed, since muster would fight what is there:"]
    for each in found:
        lines += [f"{each.incumbent.title}:", *(f"  {sign}" for sign in each.signs())]
    lines.append(
        "Use --take-over to stop it and adopt its jobs; `muster check` says what to expect."
    )
    optional = [f"--leave {each.incumbent.group}" for each in found if each.incumbent is not KUEUE]
    if optional:
        lines.append(f"Or leave an API group alone, with {' '.join(optional)}.")
    if len(optional) < len(found):
        lines.append(f"{_KUEUE_IS_NEEDED}.")
    return "\n".join(lines)


async def _refuse_harm(
    client: Client, found: Detected, plan: TakeoverPlan, abandon: Collection[str]
) -> None:
    if found.hidden:
        raise KubeError(f"--take-over needs a cluster admin; you may not list {found.hidden[0]}")
    dependents = await _dependents(client, found, plan.unmanaged, abandon)
    # One of each kind comes first, so that a thousand pods do not hide a CronJob.
    reasons = [r for row in itertools.zip_longest(*dependents.values()) for r in row if r]
    reasons += [r for each in plan.taken for r in await blockers_of(client, each, plan.unmanaged)]
    if not reasons:
        return
    lines = ["nothing was changed. Let these end, or change or remove them, and try again:"]
    lines += (f"  {reason}" for reason in reasons[:MOST_OBSTACLES_SHOWN])
    if (more := len(reasons) - MOST_OBSTACLES_SHOWN) > 0:
        lines.append(f"  and {more} more, which `muster check` lists")
    if dependents:
        flags = " ".join(f"--abandon {kind}" for kind in dependents)
        lines.append(f"If you can do without some of these kinds, choose from: {flags}")
    raise KubeError("\n".join(lines))


async def _dependents(
    client: Client, found: Detected, unmanaged: Kinds, abandon: Collection[str]
) -> dict[str, list[str]]:
    """By kind. What cannot be listed may depend on an incumbent too."""
    listed, reasons = await inventory.take(client, found, unmanaged), defaultdict(list)
    for kind, title, dependency in listed.dependents:
        if unmanaged.isdisjoint(dependency.on.kinds):
            reasons[kind].append(f"{title}: {dependency.text}")
    for (kind, resource), error in listed.unlisted.items():
        reasons[kind].append(f"{resource} could not be listed: {error}")
    abandoned = {kind.lower() for kind in abandon}
    return {kind: texts for kind, texts in reasons.items() if kind.lower() not in abandoned}


async def _swap_crds(client: Client, theirs: dict[type[Object], Definition]) -> None:
    for kind, old in theirs.items():
        present = await client.get(CRDS, key_of(old), Definition)
        await client.replace(CRDS, key_of(old), takeover_crds.interim(present, kind))
    await crds.until_served(client, frozenset(theirs), takeover_crds.ARRIVING)
    for kind, old in theirs.items():
        if not set(old.status.stored_versions or ()) <= set(kind.VERSIONS):
            await _migrate_storage(client, kind)
            versions = {"status": {"storedVersions": [kind.API_VERSION.partition("/")[2]]}}
            await client.patch(CRDS, key_of(old), versions, "status")


async def _migrate_storage(client: Client, kind: type[Object]) -> None:
    """Even a write that changes nothing stores the object in the present version."""

    async def touch(stored: Object) -> None:
        with contextlib.suppress(NotFound):
            await client.patch(resource_of(kind), key_of(stored), {})

    await for_each_parallel(await list_as(client, Object, resource_of(kind)), touch)
