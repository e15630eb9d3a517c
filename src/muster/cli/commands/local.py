"""`muster up` and `muster down`."""

import os
import shlex
import shutil
from pathlib import Path

from muster.cli import local_cluster
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.cli.terminal import say
from muster.local import cluster


async def up(
    target: Target,
    nodes: int | None,
    gpus_per_node: int | None,
    binaries: Path | None,
    config: Path | None,
) -> int:
    _only_local(target, "up")
    if config:
        from muster.controller import config as controller_config

        # Report a mistake in the file now, and not later in the controller's log.
        controller_config.load_clearml(controller_config.load(config), config)
        if cluster.is_up():
            raise CommandError(
                "the local cluster is up; run `muster down` first to change its settings"
            )
        config = Path.cwd() / config
    started = await local_cluster.start(nodes, gpus_per_node, binaries, config)
    kubectl = "kubectl" if shutil.which("kubectl") else shlex.quote(started.kubectl)
    say(
        "to use kubectl with it:\n"
        f"  export KUBECONFIG={shlex.quote(str(cluster.kubeconfig()))}\n"
        f"  {kubectl} get nodes"
    )
    if os.environ.get("KUBECONFIG", "") not in ("", str(cluster.kubeconfig())):
        say("$KUBECONFIG names another cluster, so muster's commands need --local for this one")
    return 0


async def down(target: Target, *, delete: bool) -> int:
    _only_local(target, "down")
    state = "has stopped" if await cluster.down(delete) else "was not running"
    data = "deleted" if delete else "kept; `muster down --delete` removes them"
    say(f"the local cluster {state}. Its jobs and logs are {data}")
    return 0


def _only_local(target: Target, command: str) -> None:
    if options := target._replace(local=False).spelled():
        raise CommandError(
            f"`muster {command}` is for the whole local cluster; leave out {options[0]}"
        )
