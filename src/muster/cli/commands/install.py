"""`muster install` and `muster uninstall`."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from muster.api.installation import names as installation
from muster.api.k8s.duration import parse_duration
from muster.api.k8s.lease import Lease
from muster.api.k8s.meta import title
from muster.api.schema import crd
from muster.cli import connection
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.cli.terminal import counted, say, warn
from muster.cli.values import NO_IMAGE, GivenValues, read_given
from muster.core.workload.observed import RunState
from muster.install import apply as install_apply
from muster.install import leases
from muster.install import uninstall as uninstallation
from muster.install.gates import GateRemover
from muster.install.manifests import release
from muster.install.manifests.values import Values
from muster.integrations.integration import Incumbent
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.registry import DEFINED_KINDS, SHARED_KINDS, policies_with_crds
from muster.integrations.suspended.job import SuspendedJob
from muster.kube.client import Client
from muster.kube.errors import Forbidden, Malformed
from muster.kube.resource import Json, Key
from muster.migration import kueue_config, takeover
from muster.migration.rollback import delete_crd_policy, prepare_for_kueue

MOST_NAMED = 5


async def install(
    target: Target,
    image: str | None,
    values_file: Path | None,
    timeout: str,
    *,
    crds_only: bool,
    dry_run: bool,
    take_over: bool = False,
    leave: Sequence[str] = (),
    abandon: Sequence[str] = (),
    reset_values: bool = False,
) -> int:
    if crds_only and (image or values_file or reset_values):
        raise CommandError(
            "--crds-only installs no controller; leave out --image, --values and --reset-values"
        )
    if take_over and dry_run:
        raise CommandError(
            "a take-over is more than manifests; `muster check` says what it would meet"
        )
    if abandon and not take_over:
        raise CommandError("--abandon is about a take-over; add --take-over, or leave it out")
    unmanaged = takeover.incumbents_named(leave)
    given = None if crds_only else read_given(image, values_file, reset=reset_values)
    seconds = parse_duration(timeout, "--timeout")
    if dry_run:
        connection.check(target)
        _print_manifests(
            target.namespace or installation.NAMESPACE,
            given.over({}).values if given else None,
            unmanaged,
        )
        return 0
    if given and not given.written.get("image"):
        _require_cluster(target)
    async with connection.connect(target) as client:
        found = await _installation(client) if given else None
        namespace = _namespace_for(found, target)
        planned = await takeover.plan(client, unmanaged, take_over=take_over, abandon=abandon)
        kueue_settings = await kueue_config.of_kueue(client, planned.controllers)
        values = None
        if given:
            before = await install_apply.installed_values(client, namespace) if found else {}
            values = await _resolve_values(
                client, given, before, kueue_settings, seconds, is_first=not found
            )
        print(*(defined := await takeover.carry_out(client, planned, say)), sep="\n")
        if values:
            await _deploy(client, namespace, values, seconds)
            return 0
        await _guard_submitters(client)
    if kueue_settings:
        warn(
            f"give the controller Kueue's settings: {msgspec.json.encode(kueue_settings).decode()}"
        )
    say(f"installed {len(defined)} CRDs. Jobs will start once `muster controller` is running.")
    return 0


async def _guard_submitters(client: Client) -> None:
    """An installation has a policy of its own for that."""
    try:
        if not await install_apply.find(client):
            await install_apply.apply(client, policies_with_crds())
    except Forbidden as error:
        warn(f"jobs will not show who submitted them, as that takes an admission policy: {error}")


def _require_cluster(target: Target) -> None:
    """With no image given, only an existing installation can supply one."""
    connection.check(target)
    try:
        connection.choose(target)
    except CommandError as error:
        raise CommandError(f"{error} For a first installation, {NO_IMAGE}") from None


async def _resolve_values(
    client: Client,
    given: GivenValues,
    before: Json,
    kueue_settings: Json,
    seconds: float,
    *,
    is_first: bool,
) -> Values:
    """Merge the given values over those of the installation, or over Kueue's settings.

    Raises if the API server would reject the manifests, or if the pods would run beside another
    controller that does not share their Lease.
    """
    inherits = bool(kueue_settings) and not before.get("config")
    values, chosen, kept = (
        given.over_kueues(kueue_settings, before) if inherits else given.over(before)
    )
    try:
        await install_apply.dry_run(client, release.manifests(installation.NAMESPACE, values))
    except Malformed as error:
        raise CommandError(f"nothing was changed; correct {given.origin}: {error}") from None

    def is_another(lease: Lease) -> bool:
        is_elsewhere = leases.is_election_outside(lease, chosen.leader_election.resource_namespace)
        return is_elsewhere or (is_first and not leases.is_installed(lease))

    if lease := await leases.find(client, is_another, seconds):
        how = ", with `replicas: 0`" if leases.is_installed(lease) else ""
        raise CommandError(
            f"nothing was changed: {leases.describe(lease)}, and would run beside these pods;"
            f" stop it first{how}"
        )
    if kept:
        source = "Kueue's settings" if inherits else "the installation"
        say(f"keeping from {source}: {', '.join(kept)}. Set a value to null for its default.")
    return values


def _print_manifests(namespace: str, values: Values | None, unmanaged: Sequence[Incumbent]) -> None:
    """With no cluster to ask, there is no telling whether another has the shared kinds' CRDs."""
    theirs = {*SHARED_KINDS, *(kind for incumbent in unmanaged for kind in incumbent.kinds)}
    manifests = [crd.definition(kind) for kind in DEFINED_KINDS if kind not in theirs]
    if values:
        manifests += [release.namespace_of(namespace), *release.manifests(namespace, values)]
    else:
        manifests += policies_with_crds()
    print(release.as_yaml(manifests), end="")
    say("left out the CRDs for JobSet and TrainJob; `muster install --crds-only` adds any missing")


async def _installation(client: Client) -> install_apply.Installation | None:
    if connection.is_local(client.access):
        raise CommandError(
            "the local cluster has its own controller; choose another with --context"
        )
    found = await install_apply.find(client)
    if found and found.helm_release:
        raise CommandError(
            f"Helm installed muster here, as {found.helm_release!r} in {found.namespace}; upgrade"
            " it with `muster install --crds-only` and `helm upgrade`"
        )
    return found


def _namespace_for(found: install_apply.Installation | None, target: Target) -> str:
    """The existing installation's namespace, else `--namespace`, else the default.

    The namespace of the kubeconfig's context is meant for jobs, so it is not used.
    """
    if found and target.namespace not in (None, found.namespace):
        raise CommandError(
            f"muster is installed in namespace {found.namespace}; leave out --namespace"
        )
    return found.namespace if found else target.namespace or installation.NAMESPACE


async def _deploy(client: Client, namespace: str, values: Values, seconds: float) -> None:
    manifests = release.manifests(namespace, values)
    await install_apply.apply(client, [release.namespace_of(namespace), *manifests])
    print(*(f"{m['kind'].lower()}/{m['metadata']['name']}" for m in manifests), sep="\n")
    if not seconds:
        say(f"installed muster in namespace {namespace}")
        return
    say(f"installed muster in namespace {namespace}; waiting for its pods")
    await install_apply.until_ready(client, namespace, seconds)
    say(f"muster is running, with {counted(values.replicas, 'replica')}")


async def uninstall(target: Target, timeout: str, *, delete_jobs: bool, delete_crds: bool) -> int:
    seconds = parse_duration(timeout, "--timeout")
    async with connection.connect(target) as client:
        if connection.is_local(client.access):
            raise CommandError("that is the local cluster; remove it with `muster down --delete`")
        found = await install_apply.find(client)
        namespace, kinds = _namespace_for(found, target), await uninstallation.our_kinds(client)
        jobs = await uninstallation.jobs(client, kinds)
        if delete_crds and jobs and not delete_jobs:
            raise CommandError(
                f"the cluster has {counted(len(jobs), 'job')}, which cannot outlast the CRDs; add"
                " --delete-jobs, or leave out --delete-crds"
            )
        if not delete_jobs:
            _refuse_if_gates_would_stay(jobs)
        await uninstallation.refuse_outside_controller(client, seconds)
        await uninstallation.stop(client, namespace, seconds)
        await uninstallation.refuse_outside_controller(client, seconds)  # a standby may lead by now
        await uninstallation.remove_finalizers(client, kinds, seconds)
        await delete_crd_policy(client)
        if delete_jobs:
            jobs = await uninstallation.jobs(client, kinds)  # with any that came meanwhile
            await uninstallation.delete_jobs(client, jobs)
        gates = GateRemover(client, beside_kueue=await uninstallation.is_kueues(client, kinds))
        await gates.run(seconds)
        if delete_crds:
            await uninstallation.delete_crds(client, kinds)
        else:
            await prepare_for_kueue(client, kinds)
        kept = [] if delete_jobs else await uninstallation.jobs(client, kinds)  # as they now are
        unfinished = [job for job in kept if not uninstallation.has_ended(job)]
        secrets = await uninstallation.delete_clearml_secrets(client, unfinished)
        await uninstallation.delete_the_rest(client, namespace)
    _say_what_was_ungated(gates)
    _say_what_stays(unfinished, secrets)
    of_jobs = f"{'Deleted' if delete_jobs else 'Kept'} {counted(len(jobs), 'job')}"
    of_crds = f"{'deleted' if delete_crds else 'kept'} {counted(len(kinds), 'CRD')}"
    say(f"muster is uninstalled. {of_jobs}, and {of_crds}.")
    if found and found.helm_release:
        say(f"Helm still lists it; run `helm uninstall -n {namespace} {found.helm_release}`")
    return 1 if gates.failures else 0


def _refuse_if_gates_would_stay(jobs: Sequence[GenericJob]) -> None:
    if gated := [job for job in jobs if isinstance(job, SuspendedJob) and job.must_keep_gate()]:
        raise CommandError(
            f"muster's scheduling gate cannot be taken off {_named(gated)} without a restart, and"
            " later pods would wait at it for ever. Nothing was changed. Let each end, or stop it"
            " with `muster hold` (with spec.suspend: true, if muster no longer runs); then run"
            " this again"
        )


def _named(jobs: Sequence[GenericJob]) -> str:
    more = f" and {len(jobs) - MOST_NAMED} more" * (len(jobs) > MOST_NAMED)
    return ", ".join(sorted(map(title, jobs))[:MOST_NAMED]) + more


def _say_what_was_ungated(gates: GateRemover) -> None:
    if gates.jobs:
        say(f"removed muster's scheduling gate, and restarted no pod: {_named(gates.jobs)}")
    if gates.pods:
        say(f"let {counted(gates.pods, 'waiting pod')} through to kube-scheduler")
    for failure in gates.failures:
        warn(f"{failure}. Correct that and run this again, or delete it")


def _say_what_stays(unfinished: Sequence[GenericJob], secrets: Sequence[Key]) -> None:
    managed = [job for job in unfinished if isinstance(job, ManagedJob)]
    others = [job for job in unfinished if not isinstance(job, ManagedJob)]
    running = [job for job in others if job.progress().run_state is RunState.RUNNING]
    suspended = [job for job in others if job.progress().run_state is not RunState.RUNNING]
    for jobs, state in (
        (suspended, "suspended until something starts them"),
        (running, "running"),
        (managed, "with no controller to make their pods"),
    ):
        if jobs:
            say(f"left {state}: {_named(jobs)}")
    for key in secrets:
        say(f"left for ClearML's unfinished tasks, with the server's keys in it: Secret {key}")
