"""Making way for an installation: refusing to fight, leaving a group alone, or taking over.

A take-over ends by marking the CRDs as muster's. Until then no controller of muster's touches their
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
from muster.controller.state.discovery import Kinds, every
from muster.install import apply as install_apply
from muster.install import crds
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
_LEDGER = f"{KUEUE.group} cannot be left alone, since its Workloads are muster's ledger"


class TakeoverPlan(NamedTuple):
    """What an installation must do about the others."""

    taken: list[Presence]
    unmanaged: Kinds

    @property
    def controllers(self) -> list[Deployment]:
        return [each for there in self.taken for each in there.controllers]


def incumbents_named(groups: Collection[str]) -> list[Incumbent]:
    incumbents = []
    for group in groups:
        incumbent = next((incumbent for incumbent in INCUMBENTS if incumbent.has(group)), None)
        if incumbent is KUEUE:
            raise BadField(f"{_LEDGER}; uninstall Kueue, or use --take-over")
        if incumbent is None:
            choices = " or ".join(
                incumbent.group for incumbent in INCUMBENTS if incumbent is not KUEUE
            )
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
        leave = [
            *leave,
            *(there.incumbent for there in found.incumbents if _was_left(there, found)),
        ]
    unmanaged = frozenset(kind for incumbent in leave for kind in incumbent.kinds)
    if ours := [d for d in map(found.definition, unmanaged) if d and d.is_ours]:
        names = ", ".join(sorted(definition.metadata.name for definition in ours))
        raise KubeError(f"muster serves {names} already; leave out --leave, or delete those CRDs")
    taken = [there for there in found.incumbents if there.incumbent not in leave]
    if taken and not take_over:
        raise KubeError(_refusal(taken))
    if taken:
        await _refuse_harm(client, found, TakeoverPlan(taken, unmanaged), abandon)
    return TakeoverPlan(taken, unmanaged)


async def carry_out(client: Client, plan: TakeoverPlan, say: Callable[[str], None]) -> list[str]:
    """Returns the names of muster's CRDs, once they are served."""
    theirs = {kind: d for there in plan.taken for d in there.definitions if (kind := model_of(d))}
    kinds = frozenset(theirs)
    for incumbent in (
        incumbent for incumbent in INCUMBENTS if not plan.unmanaged.isdisjoint(incumbent.kinds)
    ):
        say(f"leaving {incumbent.group} alone")
    if theirs:
        await install_apply.apply(client, safeguards.crd_policy())
    if Workload in theirs:
        await install_apply.apply(client, [safeguards.unanswered_webhook()])
    for there in plan.taken:
        say(f"stopping {there.incumbent.title}")
        await shutdown.shut_down(client, there)
    if theirs:
        await crds.write_crds(client, but=kinds | plan.unmanaged)
        await _swap(client, theirs)
        for there in (there for there in plan.taken if there.incumbent is KUEUE):
            await shutdown.drop_kueues_finalizers(client, there)
        say("adopting the jobs")
        await adopt.adopt(client, kinds, plan.unmanaged)
    if not plan.taken:
        return await crds.install_crds(client, but=plan.unmanaged)
    names = await crds.write_crds(client, but=plan.unmanaged)
    say("taken over. `muster check` lists what muster ignores.")
    return names


def _was_left(there: Presence, found: Detected) -> bool:
    """By an earlier installation, which an upgrade need not be told again."""
    ours = found.our_kinds()
    is_arriving = any(takeover_crds.ARRIVING in d.spec.names.categories for d in there.definitions)
    return Workload in ours and ours.isdisjoint(there.incumbent.kinds) and not is_arriving


def _refusal(found: Sequence[Presence]) -> str:
    lines = ["nothing was installed, since muster would fight what is there:"]
    for there in found:
        lines += [f"{there.incumbent.title}:", *(f"  {sign}" for sign in there.signs())]
    lines.append(
        "Use --take-over to stop it and adopt its jobs; `muster check` says what to expect."
    )
    if optional := [
        f"--leave {there.incumbent.group}" for there in found if there.incumbent is not KUEUE
    ]:
        lines.append(f"Or leave an API group alone, with {' '.join(optional)}.")
    if len(optional) < len(found):
        lines.append(f"{_LEDGER}.")
    return "\n".join(lines)


async def _refuse_harm(
    client: Client, found: Detected, plan: TakeoverPlan, abandon: Collection[str]
) -> None:
    if found.hidden:
        raise KubeError(f"--take-over needs a cluster admin; you may not list {found.hidden[0]}")
    dependents = await _dependents(client, found, plan.unmanaged, abandon)
    # One of each kind comes first, so that a thousand pods do not hide a CronJob.
    reasons = [r for row in itertools.zip_longest(*dependents.values()) for r in row if r]
    reasons += [r for there in plan.taken for r in await blockers_of(client, there, plan.unmanaged)]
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
    """By kind. What cannot be listed may depend on a rival too."""
    held, reasons = await inventory.take(client, found, unmanaged), defaultdict(list)
    for kind, title, dependency in held.dependents:
        if unmanaged.isdisjoint(dependency.on.kinds):
            reasons[kind].append(f"{title}: {dependency.text}")
    for (kind, resource), error in held.unlisted.items():
        reasons[kind].append(f"{resource} could not be listed: {error}")
    abandoned = {kind.lower() for kind in abandon}
    return {kind: texts for kind, texts in reasons.items() if kind.lower() not in abandoned}


async def _swap(client: Client, theirs: dict[type[Object], Definition]) -> None:
    for kind, old in theirs.items():
        present = await client.get(CRDS, key_of(old), Definition)
        await client.replace(CRDS, key_of(old), takeover_crds.interim(present, kind))
    await crds.until_served(client, frozenset(theirs), takeover_crds.ARRIVING)
    for kind, old in theirs.items():
        if not set(old.status.stored_versions or ()) <= set(kind.VERSIONS):
            await _store_anew(client, kind)
            versions = {"status": {"storedVersions": [kind.API_VERSION.partition("/")[2]]}}
            await client.patch(CRDS, key_of(old), versions, "status")


async def _store_anew(client: Client, kind: type[Object]) -> None:
    """Even a write that changes nothing stores the object in the present version."""

    async def touch(stored: Object) -> None:
        with contextlib.suppress(NotFound):
            await client.patch(resource_of(kind), key_of(stored), {})

    await for_each_parallel(await every(client, Object, resource_of(kind)), touch)
