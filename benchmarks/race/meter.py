"""What a run costs: writes from the API server's audit log, CPU time and memory from the kernel."""

import asyncio
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
import psutil

from muster.local.child import Child

USER = "system-under-test"
QUIET = 4.0  # seconds without a write; longer than any system holds back a status
LONGEST_TAIL = 900.0
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        # A heartbeat is no job's cost, and a system that has one would never be quiet.
        {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete"]},
    ],
}


class Unfinished(Exception):
    """A system did not get to the end."""


class _User(msgspec.Struct):
    username: str = ""


class _Target(msgspec.Struct):
    resource: str = ""
    subresource: str = ""


class _Status(msgspec.Struct):
    code: int = 0


class _Entry(msgspec.Struct, rename="camel"):
    verb: str
    user: _User
    object_ref: _Target = msgspec.field(default_factory=_Target)
    response_status: _Status = msgspec.field(default_factory=_Status)


def audit_flags(folder: Path) -> list[str]:
    policy = folder / "audit-policy.yaml"
    policy.write_text(json.dumps(_POLICY))
    return [f"--audit-policy-file={policy}", f"--audit-log-path={folder / 'audit.log'}"]


def count_writes(lines: Iterable[bytes]) -> Counter[str]:
    """The writes of the system under test, by kind. A refused one has cost the server time too."""
    writes = Counter[str]()
    for line in lines:
        entry = msgspec.json.decode(line, type=_Entry)
        if entry.user.username == USER:
            target, code = entry.object_ref, entry.response_status.code
            what = f"{entry.verb} {target.resource}/{target.subresource}".rstrip("/")
            writes[what if code < 300 else f"{what} ({code})"] += 1
    return writes


def resident_mib(children: Iterable[Child]) -> float:
    return sum(psutil.Process(child.pid).memory_info().rss for child in children) / 2**20


class Meter:
    """Counts from when it is created."""

    def __init__(self, folder: Path, processes: Mapping[str, Sequence[Child]]) -> None:
        self._log = folder / "audit.log"
        self._read_up_to = self._log.read_bytes().rfind(b"\n") + 1
        self._processes = processes
        self._before = self._cpu_so_far()
        self.writes = Counter[str]()

    def cpu(self) -> dict[str, float]:
        return {name: used - self._before[name] for name, used in self._cpu_so_far().items()}

    async def until_quiet(self) -> None:
        """Wait for the writes to stop, so that those put off until after the finish count too."""
        began = last_write = time.monotonic()
        while time.monotonic() < last_write + QUIET:
            if time.monotonic() > began + LONGEST_TAIL:
                raise Unfinished(f"it does not stop writing: {self.writes}")
            await asyncio.sleep(0.25)
            if fresh := count_writes(self._new_lines()):
                self.writes += fresh
                last_write = time.monotonic()

    def _new_lines(self) -> list[bytes]:
        with self._log.open("rb") as log:
            log.seek(self._read_up_to)
            lines = [line for line in log if line.endswith(b"\n")]
        self._read_up_to += sum(map(len, lines))
        return lines

    def _cpu_so_far(self) -> dict[str, float]:
        pids = {name: [child.pid for child in each] for name, each in self._processes.items()}
        return {
            name: sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in each)
            for name, each in (pids | {"benchmark": [os.getpid()]}).items()
        }
