"""`up` and `down`, as seen from the command that runs them. The supervisor does the work."""

import asyncio
import contextlib
import dataclasses
import fcntl
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

import msgspec

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.local import binaries, handshake, rotation
from muster.local.description import Cluster
from muster.local.errors import LocalClusterError
from muster.local.handshake import Channel, Config
from muster.local.layout import Layout, write_private
from muster.local.node import sandbox
from muster.local.node.mount_points import MountPoints
from muster.local.shape import Shape, assign_devices, detect_gpus

STOP_TIMEOUT = 20.0


async def up(
    layout: Layout,
    shape: Shape,
    folder: Path | None,
    controller: Sequence[str],
    prepare: Callable[[Client], Awaitable[object]] | None,
) -> Cluster:
    layout.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    async with _exclusive(layout):
        layout.claim()
        if layout.is_up():
            return _running(layout, shape)
        await _stop(layout)

        programs = await asyncio.to_thread(binaries.ensure, folder)
        shape, gpus = shape.over(_last_shape(layout)), detect_gpus()
        nodes, (chosen, obstacle) = assign_devices(shape, gpus), sandbox.choose(programs / "bwrap")
        counts = tuple(map(len, nodes.values()))
        cluster = Cluster(
            gpus=counts,
            pretend_gpus=max(sum(counts) - len(gpus.usable), 0),
            kubectl=str(programs / "kubectl"),
            warning=obstacle and f"pods cannot mount volumes here ({obstacle}). {sandbox.REMEDY}",
        )
        config = Config(str(layout.home), str(programs), nodes, chosen, list(controller))
        async with _supervisor(layout) as channel:
            channel.send(config)
            await channel.expect(handshake.REGISTERED)
            if prepare:
                async with Client(kubeconfig.load([layout.kubeconfig])) as client:
                    await prepare(client)
            channel.send(handshake.PREPARED)
            await channel.expect(handshake.READY)
            write_private(layout.shape, msgspec.json.encode(shape).decode())
            write_private(layout.ready, msgspec.json.encode(cluster).decode())
            channel.send(handshake.DETACH)
        return cluster


async def down(layout: Layout, *, delete: bool) -> bool:
    if not layout.home.exists():
        return False
    async with _exclusive(layout):
        was_running = layout.format() is not None and await _stop(layout)
        if delete:
            layout.erase()
        return was_running


@contextlib.asynccontextmanager
async def _exclusive(layout: Layout) -> AsyncIterator[None]:
    """One `up` or `down` at a time. The lock is on the home itself, which is never deleted."""
    home = os.open(layout.home, os.O_RDONLY | os.O_DIRECTORY)
    try:
        while True:
            try:
                fcntl.flock(home, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.05)
        yield
    finally:
        os.close(home)


def _running(layout: Layout, wanted: Shape) -> Cluster:
    cluster = msgspec.json.decode(layout.ready.read_bytes(), type=Cluster)
    if not wanted.allows(cluster.gpus):
        raise LocalClusterError(
            f"the local cluster is already up in another shape (nodes: {cluster.nodes}, GPUs in "
            f"all: {sum(cluster.gpus)}). To change it, run `muster down` first; its data is kept."
        )
    return dataclasses.replace(cluster, already_up=True)


def _last_shape(layout: Layout) -> Shape:
    try:
        return msgspec.json.decode(layout.shape.read_bytes(), type=Shape)
    except (FileNotFoundError, msgspec.DecodeError):
        return Shape()


@contextlib.asynccontextmanager
async def _supervisor(layout: Layout) -> AsyncIterator[Channel]:
    """Start a supervisor. If the block raises, it is stopped before the exception comes out."""
    log = layout.supervisor_log
    ours, theirs = socket.socketpair()
    channel = await Channel.over(ours)
    try:
        with theirs:
            _spawn(layout, theirs, log)
        yield channel
    except BaseException as error:
        await _stop(layout)
        if isinstance(error, EOFError):
            raise LocalClusterError(f"the local cluster stopped as it started; see {log}") from None
        raise
    finally:
        await channel.close()


def _spawn(layout: Layout, channel: socket.socket, log: Path) -> None:
    write_private(layout.lock, "")
    rotation.clear(log)
    with layout.lock.open("w") as lock, log.open("a") as output:
        # The supervisor inherits the lock, so there is no moment at which it runs without it.
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "muster.local.supervisor"],
            stdin=channel.fileno(),
            stdout=output,
            stderr=output,
            pass_fds=[lock.fileno()],
            cwd="/",
            start_new_session=True,
        )
        lock.write(str(process.pid))
    threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie


async def _stop(layout: Layout) -> bool:
    """End the supervisor if there is one, and clear away what a killed one leaves behind."""
    was_running = layout.supervised()
    layout.ready.unlink(missing_ok=True)
    for signum in (signal.SIGTERM, signal.SIGKILL):
        if layout.supervised() and (pid := layout.lock.read_text()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signum)
        deadline = time.monotonic() + STOP_TIMEOUT
        while layout.supervised() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    if layout.supervised():
        raise LocalClusterError(f"the process that holds {layout.lock} does not end")
    layout.kubeconfig.unlink(missing_ok=True)
    MountPoints(layout.mount_points).tidy()
    return was_running
