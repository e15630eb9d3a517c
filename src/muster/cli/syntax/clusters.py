"""The commands that set up a cluster."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from muster.cli.options import Target


async def up(
    target: Target,
    nodes: Annotated[
        int | None, Option(metavar="N", help="How many nodes. At first 2, then as last time.")
    ] = None,
    gpus_per_node: Annotated[
        int | None, Option(metavar="G", help="GPUs on each node, pretend ones if need be.")
    ] = None,
    binaries: Annotated[
        Path | None, Option(metavar="FOLDER", help="Take Kubernetes from here; download nothing.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="The controller's settings, until `down`.")
    ] = None,
) -> int:
    """Start the local cluster in the background."""
    from muster.cli.commands import local

    return await local.up(target, nodes, gpus_per_node, binaries, config)


async def down(
    target: Target,
    delete: Annotated[
        bool, Option("--delete", help="Also delete its jobs, queues and logs.")
    ] = False,
) -> int:
    """Stop the local cluster."""
    from muster.cli.commands import local

    return await local.down(target, delete=delete)


async def install(
    target: Target,
    image: Annotated[
        str | None,
        Option(metavar="NAME", help="The controller's image, built from the Dockerfile."),
    ] = None,
    values: Annotated[
        Path | None, Option(metavar="FILE", help="Settings, as for the Helm chart.")
    ] = None,
    reset_values: Annotated[
        bool, Option("--reset-values", help="In an upgrade, keep no value that is not given.")
    ] = False,
    timeout: Annotated[
        str, Option(metavar="DURATION", help="How long to wait for its pods; 0s for not at all.")
    ] = "5m",
    crds_only: Annotated[
        bool, Option("--crds-only", help="Install the CRDs, and no controller.")
    ] = False,
    take_over: Annotated[
        bool,
        Option(
            "--take-over", help="Stop Kueue, Volcano or Kubeflow's operators; adopt their jobs."
        ),
    ] = False,
    leave: Annotated[
        list[str] | None,
        Option(metavar="GROUP", help="Leave volcano.sh or kubeflow.org alone. Repeatable."),
    ] = None,
    abandon: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Take over though these would stop working. Repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the manifests, and contact no cluster.")
    ] = False,
) -> int:
    """Install muster in a cluster, or upgrade it. The namespace is muster-system, or -n."""
    from muster.cli.commands import install

    return await install.install(
        target,
        image,
        values,
        timeout,
        crds_only=crds_only,
        take_over=take_over,
        leave=leave or (),
        abandon=abandon or (),
        reset_values=reset_values,
        dry_run=dry_run,
    )


async def uninstall(
    target: Target,
    timeout: Annotated[
        str, Option(metavar="DURATION", help="How long to wait for its controller to stop.")
    ] = "2m",
    delete_jobs: Annotated[
        bool, Option("--delete-jobs", help="Also delete every job that is in a queue.")
    ] = False,
    delete_crds: Annotated[
        bool, Option("--delete-crds", help="Also delete the CRDs, and so every queue.")
    ] = False,
) -> int:
    """Remove muster from a cluster. Jobs, queues and CRDs stay."""
    from muster.cli.commands import install

    return await install.uninstall(
        target, timeout, delete_jobs=delete_jobs, delete_crds=delete_crds
    )


async def controller(
    target: Target,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="The controller's settings.")
    ] = None,
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics here.")
    ] = None,
    webhook: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve the webhook here.")
    ] = None,
    webhook_service: Annotated[
        str | None,
        Option(metavar="NAMESPACE/NAME", help="The installed Service that leads to --webhook."),
    ] = None,
    aggregated_api: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Serve the history and the visibility API here."),
    ] = None,
    placement: Annotated[
        str | None,
        Option(metavar="MODE", help="nodes (the default), or quota-only to choose no nodes."),
    ] = None,
    clearml_queue: Annotated[
        list[str] | None,
        Option(metavar="NAME[=NAMESPACE/LOCALQUEUE]", help="Run this ClearML queue. Repeatable."),
    ] = None,
    clearml_template: Annotated[
        Path | None, Option(metavar="FILE", help="A Pod or Job for ClearML's tasks to run in.")
    ] = None,
    history: Annotated[
        str | None,
        Option(
            metavar="URL|FILE",
            help="Keep a history in PostgreSQL or a SQLite file. Default: $MUSTER_HISTORY_URL.",
        ),
    ] = None,
    log_format: Annotated[
        Literal["logfmt", "json"], Option(help="The format of the controller's log.")
    ] = "logfmt",
    no_webhook: Annotated[bool, Option("--no-webhook", help="Serve no webhook.")] = False,
    no_leader_elect: Annotated[
        bool, Option("--no-leader-elect", help="Take no Lease. Safe only for a lone controller.")
    ] = False,
) -> int:
    """Run the controller, inside a cluster or outside one."""
    from muster.cli.commands import controller

    return await controller.controller(
        target,
        config,
        listen,
        webhook,
        placement,
        clearml_queues=clearml_queue or [],
        clearml_template=clearml_template,
        webhook_service=webhook_service,
        aggregated_api=aggregated_api,
        history_at=history,
        no_webhook=no_webhook,
        leader_elect=not no_leader_elect,
        log_format=log_format,
    )
