"""`install` and `controller`."""

import asyncio
import contextlib
import logging
import signal
from pathlib import Path

from muster.cli import connection
from muster.cli.errors import Refusal
from muster.cli.target import Target
from muster.cli.terminal import say
from muster.cli.values import Address


async def install(target: Target, *, crds_only: bool) -> int:
    from muster.controller.install import install_crds

    if not crds_only:
        raise Refusal(
            "only the CRDs can be installed for now. Run `muster install --crds-only`, and then"
            " keep `muster controller` running, inside the cluster or outside it."
        )
    async with connection.connect(target) as client:
        names = await install_crds(client)
    print(*names, sep="\n")
    say(f"installed {len(names)} CRDs. Jobs will start once `muster controller` is running.")
    return 0


async def controller(
    target: Target,
    config: Path | None,
    *,
    listen: Address | None,
    webhook: Address | bool,
    leader_elect: bool,
) -> int:
    from muster.controller import service, settings

    if target.namespace:
        raise Refusal("the controller serves every namespace; leave out --namespace")
    chosen, access = settings.load(config), await connection.reach(target)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    serving = asyncio.create_task(
        service.serve(access, chosen, listen=listen, webhook=webhook, leader_elect=leader_elect)
    )

    def stop() -> None:
        if not serving.cancelling():  # a second signal must not cut the Lease's release short
            serving.cancel()

    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop)
    with connection.explained(access), contextlib.suppress(asyncio.CancelledError):
        await serving
    return 0
