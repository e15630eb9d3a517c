"""The background process that is the local cluster. `up` starts it, and SIGTERM stops it.

It runs the control plane and the controller as its children, and the nodes within itself.
"""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import aiohttp

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.local import handshake, pki, rotation
from muster.local.binaries import KUBERNETES
from muster.local.child import Child
from muster.local.components import CONTROLLERS, STORAGE, Component
from muster.local.control_plane import ControlPlane
from muster.local.errors import LocalClusterError
from muster.local.handshake import Channel, Config, Failure
from muster.local.layout import Layout, write_private
from muster.local.node import log_server, remote_command
from muster.local.node.agent import Agent
from muster.local.node.host import Host
from muster.local.node.mount_points import MountPoints
from muster.local.node.provisioner import Provisioner
from muster.local.node.registry import Registry
from muster.local.ports import Port

log = logging.getLogger(__name__)

RESTART_EVERY = 1.0


async def supervise(config: Config, channel: Channel, umask: int) -> None:
    layout, binaries = Layout(Path(config.home)), Path(config.binaries)
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(layout.kubeconfig.unlink, missing_ok=True)
        flags = {Component.API_SERVER: remote_command.API_SERVER_FLAGS}
        plane = ControlPlane(
            layout.folder, binaries, components=STORAGE, flags=flags, rotate_logs=True
        )
        await stack.enter_async_context(plane)
        write_private(layout.kubeconfig, plane.kubeconfig.read_text())
        client = await stack.enter_async_context(Client(kubeconfig.load([plane.kubeconfig])))

        log_port = Port()
        registry = Registry(client, config.nodes, KUBERNETES, log_port.number, layout.folder)
        host = Host(
            client=client,
            folder=layout.pods,
            files=layout.files,
            sandbox=config.sandbox,
            mount_points=MountPoints(layout.mount_points, umask),
            api_port=plane.ports.api.number,
            umask=umask,
        )
        agent = Agent(host, await registry.register())
        await stack.enter_async_context(agent.running())
        await stack.enter_async_context(Provisioner(client, layout.volumes).running())
        await stack.enter_async_context(log_server.serve(agent, log_port, pki.node_tls(plane.pki)))
        heartbeat = asyncio.create_task(registry.keep_alive())
        stack.callback(heartbeat.cancel)
        channel.send(handshake.REGISTERED)
        await channel.expect(handshake.PREPARED)

        # These start last, to find the nodes and the CRDs as they will be, and so they stop first,
        # before they can replace the pods that the shutdown ends.
        for component in CONTROLLERS:
            stack.push_async_callback(plane.stop_component, component, kill=True)
        children = list(plane.children.values())
        health = Port()
        command = [*config.controller, "--listen", str(health)]
        controller = Child("the controller", command, layout.logs / "controller.log", rotate=True)
        stack.push_async_callback(controller.stop, grace=2)
        stack.callback(layout.ready.unlink, missing_ok=True)
        if config.controller:
            rotation.clear(controller.log)
            controller.start()
            children.append(controller)
        await plane.start_component(*CONTROLLERS)
        await plane.until(registry.schedulable, plane.children[Component.CONTROLLER_MANAGER])
        if config.controller:
            await plane.until(lambda: _is_ready(f"http://{health}/readyz"), controller)
        channel.send(handshake.READY)
        await _keep_running(children)


async def _is_ready(url: str) -> bool:
    try:
        async with aiohttp.request("GET", url, timeout=aiohttp.ClientTimeout(2)) as response:
            return response.status == 200
    except (aiohttp.ClientError, TimeoutError):
        return False


async def _keep_running(children: Sequence[Child]) -> NoReturn:
    while True:
        await asyncio.sleep(RESTART_EVERY)
        for child in children:
            if child.died:
                log.warning("%s has exited; starting it again", child.name)
                try:
                    child.start()
                except LocalClusterError as error:
                    log.error("%s", error)


async def main() -> None:
    users_umask = os.umask(0o077)
    channel = await Channel.over(socket.socket(fileno=os.dup(sys.stdin.fileno())))
    config = await channel.receive(Config)
    logging.basicConfig(
        level=logging.INFO,
        format="%(asctime)s %(levelname)s %(message)s",
        handlers=[rotation.OwnLog(Layout(Path(config.home)).supervisor_log)],
    )
    work = asyncio.create_task(supervise(config, channel, users_umask))

    def stop() -> None:
        if not work.cancelling():  # a second request must not cut the first one's cleanup short
            work.cancel()

    channel.if_abandoned(stop)
    for signum in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signum, stop)
    try:
        await work
    except (asyncio.CancelledError, EOFError):
        log.info("stopped")
    except (LocalClusterError, KubeError, OSError) as error:
        log.exception("cannot start")
        channel.send(Failure(f"the local cluster did not start: {error}"))
    await channel.close()


if __name__ == "__main__":
    asyncio.run(main())
