"""One system under test, on a fresh control plane that is the same for all."""

import asyncio
import json
import secrets
import tempfile
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Collection, Iterable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
import yaml

from benchmarks.race import meter
from benchmarks.race.control_plane import control_plane
from benchmarks.race.meter import Meter, Unfinished
from benchmarks.systems import Command, System
from muster.kube import kubeconfig
from muster.kube.client import Client, Page
from muster.kube.errors import api_error
from muster.kube.informer import Envelope
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import Json, Resource
from muster.local.child import Child
from muster.local.control_plane import Component, ControlPlane
from muster.local.layout import write_private

NAMESPACE = "race"
FLOOR = "floor"
TIME_LIMIT = 1800.0
_T = TypeVar("_T")


@dataclass
class Result:
    """Of one round."""

    figures: dict[str, float]
    faults: list[str] = field(default_factory=list)
    writes: Counter[str] = field(default_factory=Counter)


class _Event(msgspec.Struct, Generic[_T]):
    type: str
    object: _T


class Testbed:
    def __init__(
        self, name: str, plane: ControlPlane, client: Client, commands: list[Command]
    ) -> None:
        self.name, self.plane, self.client = name, plane, client
        log = plane.folder / "logs" / "system.log"
        self.programs = [Child(Path(command[0]).name, command, log) for command in commands]

    def start(self) -> None:
        for program in self.programs:
            program.start()

    async def kill(self) -> None:
        for program in self.programs:
            await program.stop()

    def meter(self, **others: Child) -> Meter:
        named = {part.value: child for part, child in self.plane.children.items() if child.pid}
        processes = {name: [child] for name, child in (named | others).items()}
        return Meter(self.plane.folder, {"controller": self.programs, **processes})

    async def create(self, bodies: Iterable[Json]) -> None:
        """32 at a time."""

        async def create(body: Json) -> None:
            resource = Resource(body["apiVersion"], f"{body['kind'].lower()}s")
            await self.client.create(resource, body["metadata"].get("namespace", ""), body)

        await for_each_parallel(bodies, create)

    async def list(self, resource: Resource) -> list[Json]:
        return await self.client.list(resource, dict)

    async def wait_for(self, goal: Awaitable[_T], *also: Child) -> _T:
        """Gives up when a program dies, or after `TIME_LIMIT`."""
        task = asyncio.ensure_future(goal)
        try:
            for _ in range(int(TIME_LIMIT)):
                if (await asyncio.wait([task], timeout=1))[0]:
                    return task.result()
                for child in (*self.programs, *self.plane.children.values(), *also):
                    if child.died and not (await asyncio.wait([task], timeout=5))[0]:
                        raise Unfinished(f"{child.name} has exited. {child.log_tail()}")
            raise Unfinished(f"not done in {TIME_LIMIT:.0f} s. {self.programs[0].log_tail()}")
        finally:
            task.cancel()
            await asyncio.wait([task])


async def changes(client: Client, resource: Resource, into: type[_T]) -> AsyncGenerator[_T, None]:
    """Every version of every object from now on. A gap is an error, as it could hide a fault."""
    page = await client.read(resource.path(), Page[msgspec.Raw], {"limit": "1"})
    decode_event = msgspec.json.Decoder(_Event[msgspec.Raw]).decode
    decode = msgspec.json.Decoder(into).decode

    async def follow(version: str) -> AsyncGenerator[_T, None]:
        while True:
            query, last = {"watch": "true", "resourceVersion": version}, None
            async with aclosing(client.lines(resource.path(), query)) as lines:
                async for line in lines:
                    if (last := decode_event(line)).type == "ERROR":
                        raise api_error(bytes(last.object))
                    yield decode(last.object)
            if last:
                version = msgspec.json.decode(last.object, type=Envelope).metadata.resource_version

    return follow(page.metadata.resource_version)


@asynccontextmanager
async def fresh_testbed(system: System, extras: Collection[Component]) -> AsyncIterator[Testbed]:
    """The system is not started yet. It has a user of its own, so its writes can be counted."""
    with tempfile.TemporaryDirectory(prefix="race-") as name:
        folder, token = Path(name), secrets.token_hex()
        write_private(folder / "tokens.csv", f"{token},{meter.USER},1,system:masters\n")
        server = [*meter.audit_flags(folder), f"--token-auth-file={folder / 'tokens.csv'}"]
        async with (
            control_plane(folder, server) as plane,
            Client(kubeconfig.load([plane.kubeconfig]), timeout=120) as client,
        ):
            commands = await system.prepare(client, folder, {})
            await plane.start_component(*extras)
            access = f"--kubeconfig={_kubeconfig(plane, token)}"
            testbed = Testbed(
                system.name, plane, client, [[*command, access] for command in commands]
            )
            try:
                yield testbed
            finally:
                await testbed.kill()


def _kubeconfig(plane: ControlPlane, token: str) -> Path:
    config, path = yaml.safe_load(plane.kubeconfig.read_text()), plane.pki / "system.kubeconfig"
    config["users"][0]["user"] = {"token": token}
    write_private(path, json.dumps(config))
    return path


async def costs(meter: Meter, units: int, unit: str) -> Result:
    """The writes and CPU time of a run. Call this at its finish."""
    at_finish = sum(meter.cpu().values())
    await meter.until_quiet()
    figures = {f"writes a {unit}": meter.writes.total() / units}
    figures |= {f"CPU s, {name}": used for name, used in meter.cpu().items()}
    return Result(figures | {"CPU s, all, up to the finish": at_finish}, writes=meter.writes)
