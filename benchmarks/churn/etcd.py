"""How much of etcd a job takes: `python -m benchmarks.churn.etcd [PODS...]`.

It takes one job of each kind and size from creation to deletion, each pod on a node of its own, and
counts the keys and values that etcd itself reports. A real kubelet adds Events, and revisions of
each pod.
"""

import asyncio
import base64
import itertools
import json
import ssl
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import NoReturn

import aiohttp

from benchmarks.churn import manifests
from benchmarks.churn.manifests import KINDS, JobSpec
from benchmarks.churn.testbed import Testbed, eventually, running

SIZES = (1, 8, 200)
COLUMNS = (
    "Kind",
    "Pods",
    "Waiting",
    "Running",
    "Finished",
    "Events",
    "Written",
    "Writes",
    "Largest",
)
QUIET_FOR = 3.0
NODE = "ip-10-100-{}-{}.eu-central-1.compute.internal"  # as long as a cloud's names are


class Storage:
    """What etcd holds in the namespaces of the jobs, from its own watch."""

    def __init__(self) -> None:
        self.stored: dict[tuple[str, str, str], int] = {}  # by namespace, resource and name
        self.largest = Counter[tuple[str, str]]()  # by namespace and resource
        self.revisions = Counter[str]()  # by namespace
        self.written = Counter[str]()
        self._last_write = 0.0

    async def follow(self, testbed: Testbed) -> NoReturn:
        pki = testbed.plane.pki
        tls = ssl.create_default_context(cafile=pki / "etcd-ca.crt")
        tls.load_cert_chain(pki / "etcd-client.crt", pki / "etcd-client.key")
        keys = {"key": b"/registry/", "range_end": b"/registry0"}
        watch = {"create_request": {name: base64.b64encode(k).decode() for name, k in keys.items()}}
        url = f"https://{testbed.plane.ports.etcd}/v3/watch"
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), read_bufsize=2**24) as session,
            session.post(url, json=watch, ssl=tls, raise_for_status=True) as reply,
        ):
            async for line in reply.content:
                for event in json.loads(line)["result"].get("events", ()):
                    key, value = (event["kv"].get(field, "") for field in ("key", "value"))
                    self._note(base64.b64decode(key), base64.b64decode(value))
        raise ConnectionError("etcd ended its watch")

    async def quiet(self) -> None:
        self._last_write = time.monotonic()
        await expect("writes to cease", lambda: time.monotonic() > self._last_write + QUIET_FOR)

    def held(self, namespace: str) -> tuple[int, int]:
        """The bytes of everything but Events, and those of Events."""
        sizes = Counter[bool]()
        for (where, resource, _), size in self.stored.items():
            sizes[resource == "events"] += size if where == namespace else 0
        return sizes[False], sizes[True]

    def _note(self, key: bytes, value: bytes) -> None:
        path = key.decode().replace("/services/specs", "/services")
        *_, resource, namespace, name = path.split("/")
        if not namespace.startswith("tenant-") or not name.startswith(("job-", "pytorchjob-job-")):
            return
        size = len(key) + len(value)
        self.stored[namespace, resource, name] = size if value else 0
        self.largest[namespace, resource] = max(self.largest[namespace, resource], size)
        self.revisions[namespace] += 1
        self.written[namespace] += size
        self._last_write = time.monotonic()


async def expect(what: str, test: Callable[[], object]) -> None:
    if not await eventually(test):
        raise TimeoutError(f"gave up waiting for {what}")


async def measure(testbed: Testbed, storage: Storage, kind: str, job_spec: JobSpec) -> str:
    """One row of the table. The job waits at first, because its nodes do not exist yet."""
    tenant, name, held = job_spec.tenant, job_spec.name, []
    nodes = [manifests.node(tenant, NODE.format(*divmod(n, 250)), 1) for n in range(job_spec.pods)]

    async def reached(state: str, test: Callable[[], object]) -> None:
        await expect(f"the {kind} to be {state}", test)
        await storage.quiet()
        held.append(storage.held(tenant))

    await testbed.create(
        *manifests.tenant_objects(tenant, job_spec.pods), job := KINDS[kind](job_spec)
    )
    await reached("waiting", lambda: (found := testbed.workload(name)) and found.status)
    await testbed.create(*nodes)
    await reached("running", lambda: testbed.kubelets.started[name] >= job_spec.pods)
    testbed.kubelets.end_all()
    await reached("finished", lambda: testbed.outcome(name) == "Succeeded")
    await testbed.delete(job, *nodes)
    await reached("gone", lambda: not storage.held(tenant)[0])
    largest = (f"{r} {n / 1024:.1f}" for (at, r), n in storage.largest.items() if at == tenant)
    sizes = [*(objects for objects, _ in held[:3]), held[-1][1], storage.written[tenant]]
    cells = [
        kind,
        job_spec.pods,
        *(f"{size / 1024:.1f}" for size in sizes),
        storage.revisions[tenant],
    ]
    return f"| {' | '.join(map(str, cells))} | {', '.join(largest)} |"


async def run(sizes: list[int]) -> None:
    async with running(["--enable-grpc-gateway=true"]) as testbed, asyncio.TaskGroup() as tasks:
        storage = Storage()
        following = tasks.create_task(storage.follow(testbed))
        print("In KiB. The three states leave out Events; what is written is every revision.\n")
        print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
        for number, (pods, kind) in enumerate(itertools.product(sizes, KINDS)):
            job_spec = JobSpec(f"tenant-{number}", f"job-{number}", pods, seconds=86400)
            print(await measure(testbed, storage, kind, job_spec), flush=True)
        following.cancel()


if __name__ == "__main__":
    asyncio.run(run([int(pods) for pods in sys.argv[1:]] or list(SIZES)))
