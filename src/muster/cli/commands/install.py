"""`install` and `uninstall`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from muster.clearml.settings import plan
from muster.cli import connection
from muster.cli.errors import Refusal
from muster.cli.syntax.target import Target
from muster.cli.terminal import counted, say, warn
from muster.controller import removal, rollout, settings
from muster.controller.moving import way
from muster.formats import crd
from muster.formats.deploy import names, release
from muster.formats.deploy.values import CONFIG_FILE, Values, read_values
from muster.formats.documents import read_documents
from muster.formats.durations import parse_duration
from muster.formats.kinds import DEFINED_KINDS
from muster.formats.moving.rivals import Rival
from muster.formats.objects import BadField
from muster.kube.client import Client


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
) -> int:
    if crds_only and (image or values_file):
        raise Refusal("--crds-only installs no controller; leave out --image and --values")
    if take_over and dry_run:
        raise Refusal("a take-over is more than manifests; `muster check` says what it would meet")
    left = way.rivals_named(leave)
    values = None if crds_only else _values(image, values_file)
    patience = parse_duration(timeout, "--timeout")
    if dry_run:
        connection.check(target)
        _print(target.namespace or names.NAMESPACE, values, left)
        return 0
    async with connection.connect(target) as client:
        namespace = await _namespace(client, target) if values else ""
        defined = await way.carry_out(
            client, await way.plan(client, left, take_over=take_over), say
        )
        print(*defined, sep="\n")
        if values:
            await _deploy(client, namespace, values, patience)
        else:
            say(
                f"installed {len(defined)} CRDs. Jobs will start once `muster controller` is"
                " running."
            )
    return 0


def _values(image: str | None, path: Path | None) -> Values:
    documents = read_documents(path.read_bytes(), str(path)) if path else []
    if len(documents) > 1:
        raise Refusal(f"{path}:{documents[1].line}: a second document; keep only one")
    values = read_values(documents[0].body if documents else {}, str(path))
    values.image = image or values.image
    if not values.image:
        raise Refusal(
            "name the controller's image with --image; muster's Dockerfile builds it. Or run"
            " `muster install --crds-only`, and keep `muster controller` running yourself."
        )
    _try_out(values, str(path))
    return values


def _try_out(values: Values, origin: str) -> None:
    """Read the settings as the pods will, so that a mistake shows now and not as a crash loop."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in values.files.items():
            (folder / file).write_text(text, encoding="utf-8")
        (folder / CONFIG_FILE).write_bytes(msgspec.json.encode(values.config))
        try:
            plan(settings.load(folder / CONFIG_FILE).clearml, folder, (), None, 0)
        except BadField as error:
            text = str(error).replace(str(folder / CONFIG_FILE), "config").replace(name, "files")
            raise Refusal(f"{origin}: {text}") from None


def _print(namespace: str, values: Values | None, left: Sequence[Rival]) -> None:
    ours = (kind for kind in DEFINED_KINDS if all(kind not in rival.kinds for rival in left))
    manifests = [crd.definition(kind) for kind in ours]
    if values:
        manifests += [release.namespace_of(namespace), *release.manifests(namespace, values)]
    print(release.as_yaml(manifests), end="")


async def _namespace(client: Client, target: Target) -> str:
    """Where it is already, if it is. The context's namespace is for jobs, and does not count."""
    if connection.is_local(client.access):
        raise Refusal("the local cluster has its own controller; choose another with --context")
    found = await rollout.find(client)
    if found and found.helm_release:
        raise Refusal(
            f"Helm installed muster here, as {found.helm_release!r} in {found.namespace}; upgrade"
            " it with `muster install --crds-only` and `helm upgrade`"
        )
    return _agreed(found, target)


def _agreed(found: rollout.Installation | None, target: Target) -> str:
    if found and target.namespace not in (None, found.namespace):
        raise Refusal(f"muster is installed in namespace {found.namespace}; leave out --namespace")
    return found.namespace if found else target.namespace or names.NAMESPACE


async def _deploy(client: Client, namespace: str, values: Values, patience: float) -> None:
    manifests = release.manifests(namespace, values)
    await rollout.apply(client, [release.namespace_of(namespace), *manifests])
    print(*(f"{m['kind'].lower()}/{m['metadata']['name']}" for m in manifests), sep="\n")
    if not patience:
        say(f"installed muster in namespace {namespace}")
        return
    say(f"installed muster in namespace {namespace}; waiting for its pods")
    await rollout.until_ready(client, namespace, patience)
    say(f"muster is running, with {counted(values.replicas, 'replica')}")


async def uninstall(target: Target, timeout: str, *, delete_jobs: bool, delete_crds: bool) -> int:
    patience = parse_duration(timeout, "--timeout")
    async with connection.connect(target) as client:
        if connection.is_local(client.access):
            raise Refusal("that is the local cluster; remove it with `muster down --delete`")
        found = await rollout.find(client)
        namespace, kinds = _agreed(found, target), await removal.our_kinds(client)
        jobs = await removal.jobs(client, kinds)
        if delete_crds and jobs and not delete_jobs:
            raise Refusal(
                f"the cluster has {counted(len(jobs), 'job')}, which cannot outlast the CRDs; add"
                " --delete-jobs, or leave out --delete-crds"
            )
        await removal.stop(client, namespace, patience)
        if holder := await removal.leader(client):
            warn(f"{holder} still holds the Lease; if it is running, stop it and run this again")
        await removal.remove_finalizers(client, kinds)
        if delete_jobs:
            await removal.delete_jobs(client, jobs)
        if delete_crds:
            await removal.delete_crds(client, kinds)
        await removal.delete_the_rest(client, namespace)
    of_jobs = f"{'Deleted' if delete_jobs else 'Kept'} {counted(len(jobs), 'job')}"
    of_crds = f"{'deleted' if delete_crds else 'kept'} {counted(len(kinds), 'CRD')}"
    say(f"muster is uninstalled. {of_jobs}, and {of_crds}.")
    if found and found.helm_release:
        say(f"Helm still lists it; run `helm uninstall -n {namespace} {found.helm_release}`")
    return 0
