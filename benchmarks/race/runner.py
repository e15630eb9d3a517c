"""Kueue's own performance runner, which creates Workloads and finishes those that are admitted.

The runner trusts the queues' statuses when they say that nothing is left, so its own timing is not
used.
"""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import Any

import msgspec
import yaml

from benchmarks.race import audits
from benchmarks.race.audits import Quota, WorkloadVersion
from benchmarks.race.manifests import CLUSTER_QUEUES, WORKLOADS
from benchmarks.race.testbed import TIME_LIMIT, Result, Testbed, changes, costs
from muster.kube.informer import Envelope
from muster.local.child import Child


class _Admission(msgspec.Struct, rename="camel"):
    cluster_queue: str = ""


class _Condition(msgspec.Struct):
    type: str
    status: str


class _Status(msgspec.Struct):
    admission: _Admission = msgspec.field(default_factory=_Admission)
    conditions: tuple[_Condition, ...] = ()


class _Workload(Envelope):
    spec: dict[str, Any]
    status: _Status = msgspec.field(default_factory=_Status)

    def version(self) -> WorkloadVersion:
        cpu = sum(audits.cpu_of(s["template"]["spec"]) * s["count"] for s in self.spec["podSets"])
        finished = _Condition("Finished", "True") in self.status.conditions
        return WorkloadVersion(
            self.metadata.uid, self.status.admission.cluster_queue, cpu, finished
        )


def size_of(scenario: Path) -> int:
    """How many Workloads the runner makes of this configuration."""
    return sum(
        cohort["count"] * queues["count"] * each["count"] * len(each["workloads"])
        for cohort in yaml.safe_load(scenario.read_text())["cohorts"]
        for queues in cohort["queuesSets"]
        for each in queues["workloadsSets"]
    )


async def runner(program: Path, scenario: Path, testbed: Testbed, size: int) -> Result:
    folder = testbed.plane.folder
    flags = {
        "kubeconfig": testbed.plane.kubeconfig,
        "generatorConfig": scenario,
        "o": folder,
        "qps": 100_000,
        "burst": 100_000,
        "timeout": f"{TIME_LIMIT:.0f}s",
        "zap-log-level": "info",
    }
    command = [str(program), *(f"--{name}={value}" for name, value in flags.items())]
    env = {"PROJECT_DIR": str(folder)}  # or it insists on being run from Kueue's source tree
    child = Child("the runner", command, folder / "logs" / "runner.log", env)
    testbed.start()
    await testbed.meter().until_quiet()
    async with aclosing(await changes(testbed.client, WORKLOADS, _Workload)) as workloads:
        began = time.perf_counter()
        child.start()
        try:
            meter = testbed.meter(runner=child)
            versions, quotas = await testbed.wait_for(_follow(testbed, workloads, size), child)
            seconds = time.perf_counter() - began
            result = await costs(meter, size, "Workload")
        finally:
            await child.stop()
    result.figures = {"s to finish": seconds} | result.figures
    result.faults = audits.history(versions, quotas, size)
    return result


async def _follow(
    testbed: Testbed, workloads: AsyncGenerator[_Workload, None], size: int
) -> tuple[list[WorkloadVersion], dict[str, Quota]]:
    """A queue is read when it first admits, for the runner deletes them all as it leaves."""
    versions, finished, quotas = list[WorkloadVersion](), set[str](), dict[str, Quota]()
    while len(finished) < size:
        versions.append(seen := (await anext(workloads)).version())
        if seen.finished:
            finished.add(seen.uid)
        if seen.queue and seen.queue not in quotas:
            queues = await testbed.list(CLUSTER_QUEUES)
            quotas |= {queue["metadata"]["name"]: audits.quota_of(queue) for queue in queues}
    return versions, quotas
