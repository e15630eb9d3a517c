"""`muster controller`."""

import asyncio
import asyncio.sslproto
import contextlib
import gc
import logging
import os
import re
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from muster.api.installation.names import HISTORY_URL
from muster.cli import connection
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.controller import config as controller_config
from muster.controller import logs
from muster.controller.runtime import main
from muster.controller.runtime.decision_thread import Stuck
from muster.kube.resource import Key

if TYPE_CHECKING:
    from muster.history.service import History

log = logging.getLogger(__name__)


async def controller(
    target: Target,
    config: Path | None,
    listen: str | None,
    webhook: str | None,
    placement: str | None,
    *,
    clearml_queues: Sequence[str],
    clearml_template: Path | None,
    webhook_service: str | None,
    aggregated_api: str | None,
    history_at: str | None,
    no_webhook: bool,
    leader_elect: bool,
    log_format: str,
) -> int:
    if target.namespace:
        raise CommandError("the controller serves every namespace; leave out --namespace")
    if webhook and no_webhook:
        raise CommandError("give --webhook or --no-webhook, not both")
    if webhook_service and not webhook:
        raise CommandError("--webhook-service needs the port that it sends to; add --webhook :PORT")
    service = _service(webhook_service) if webhook_service else None
    health = address(listen, "--listen") if listen else None
    webhook_address = address(webhook, "--webhook") if webhook else not no_webhook
    api_address = address(aggregated_api, "--aggregated-api") if aggregated_api else None
    logs.start(as_json=log_format == "json")
    settings = controller_config.load(config, placement)
    clearml = controller_config.load_clearml(settings, config, clearml_queues, clearml_template)
    history = open_history(history_at, settings)
    gc.set_threshold(main.GC_THRESHOLD)
    _shrink_tls_buffers()
    access = await connection.ensure_cluster(target)
    serving = asyncio.create_task(
        main.serve(
            access,
            settings,
            listen=health,
            webhook=webhook_address,
            leader_elect=leader_elect,
            behind=service,
            apis=[history.api] if history else [],
            api_address=api_address,
            clearml=clearml,
            extension=history,
        )
    )

    def stop() -> None:
        if not serving.cancelling():  # a second signal must not cut the Lease's release short
            serving.cancel()

    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop)
    code = 0
    try:
        with connection.with_remedies(access), contextlib.suppress(asyncio.CancelledError):
            await serving
    except* Stuck:
        log.exception("ending, so that a standby or a new process can take over")
        code = 1
    return code


def open_history(option: str | None, settings: controller_config.Settings) -> "History | None":
    """Only a controller that has a database pays for importing its libraries."""
    if option and re.search(r"://[^/]*:.*@|[?&]password=", option):
        raise CommandError(
            "--history has a password, which every user of this machine could read; "
            f"put the URL in ${HISTORY_URL} instead"
        )
    if option and "://" not in option:
        option = str(Path(option).absolute())
    if not (url := option or os.environ.get(HISTORY_URL, "").strip()):
        return None
    from muster.history.service import History

    return History(url, settings.retention())


def _shrink_tls_buffers() -> None:
    """Cut the read buffer that asyncio keeps for each TLS connection from 256 KiB to 32 KiB.

    A busy controller has about 80 connections open. On Python 3.11.7, that many requests at once
    through aiohttp add 25 MiB of resident memory with the default size, and 8 MiB with this one.
    The attribute is internal, but neither asyncio nor aiohttp has an option for it.
    """
    asyncio.sslproto.SSLProtocol.max_size = 32 * 1024


def _service(text: str) -> Key:
    if not (found := re.fullmatch(r"([-a-z0-9]{1,63})/([-a-z0-9]{1,63})", text)):
        raise CommandError(f"--webhook-service is {text!r}; write NAMESPACE/NAME")
    return Key(found[1], found[2])


def address(text: str, option: str) -> tuple[str, int]:
    """Parse `HOST:PORT`. As in Kubernetes' own components, `:PORT` means every interface."""
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):([0-9]{1,5})", text)
    if not found or int(found[3]) > 65535:
        raise CommandError(f"{option} is {text!r}; write HOST:PORT, such as 127.0.0.1:8080")
    return found[1] or found[2], int(found[3])
