"""What it costs to hold gated pods, beside as many waiting Jobs. Exits with 1 if pods cost more.

    python -m benchmarks.gated_pods --size 10000

Each backlog gets a fresh control plane, with ten queues that have room for one job each. The
figures are the controller's: from the first submission until its writes cease, and after a restart.
There is no webhook, so the pods are created as it would leave them.
"""

import argparse
import asyncio
import sys
from collections.abc import Callable
from contextlib import aclosing

from benchmarks.race import manifests, report
from benchmarks.race.meter import resident_mib
from benchmarks.race.report import Target
from benchmarks.race.testbed import Result, Testbed, changes, costs, fresh_testbed
from benchmarks.systems import Muster
from muster.kube.informer import Envelope
from muster.kube.resource import Json

QUEUES = [f"queue-{n}" for n in range(10)]
GROUP_SIZE = 1000
NOISE = 1.05  # between two runs of the same backlog
_KUEUE = "kueue.x-k8s.io"
_FIGURES = ("MiB", "CPU s, controller", "CPU s to restart", "writes a job")


def job(number: int) -> Json:
    return manifests.job(f"job-{number}", QUEUES[number % len(QUEUES)])


def pod(number: int) -> Json:
    like = job(number)
    meta, spec = like["metadata"], like["spec"]["template"]["spec"]
    meta["labels"][f"{_KUEUE}/managed"] = "true"
    spec["schedulingGates"] = [{"name": f"{_KUEUE}/admission"}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}


def member(number: int) -> Json:
    made = pod(number)
    group = {
        manifests.QUEUE_LABEL: QUEUES[0],
        f"{_KUEUE}/pod-group-name": f"g{number // GROUP_SIZE}",
    }
    made["metadata"]["labels"] |= group
    made["metadata"]["annotations"] = {f"{_KUEUE}/pod-group-total-count": str(GROUP_SIZE)}
    return made


BACKLOGS = {"jobs": job, "pods": pod, "groups": member}


async def hold(make: Callable[[int], Json], size: int) -> Result:
    async with fresh_testbed(Muster(), ()) as testbed:
        await manifests.populate(testbed, 10, dict.fromkeys(QUEUES, 1))
        testbed.start()
        await testbed.wait_for(_until_at_work(testbed, "started"))
        await testbed.meter().until_quiet()
        meter = testbed.meter()
        await testbed.create(map(make, range(size)))
        result = await costs(meter, size, "job")
        memory = resident_mib(testbed.programs)
        workloads = await testbed.list(manifests.WORKLOADS)
        expected = 1 + (-(-size // GROUP_SIZE) if make is member else size)
        if len(workloads) != expected:
            result.faults.append(f"{len(workloads)} Workloads, and not {expected}")
        await testbed.kill()
        testbed.start()
        meter = testbed.meter()
        await testbed.wait_for(_until_at_work(testbed, "restarted"))
        await meter.until_quiet()
        own = {"MiB": max(memory, resident_mib(testbed.programs))}
        result.figures = own | {"CPU s to restart": meter.cpu()["controller"]} | result.figures
        return result


async def _until_at_work(testbed: Testbed, name: str) -> None:
    """Until the controller has given a new Job its Workload."""
    async with aclosing(await changes(testbed.client, manifests.WORKLOADS, Envelope)) as workloads:
        await testbed.create([manifests.job(name, "no-queue")])
        async for workload in workloads:
            if workload.metadata.name.startswith(f"job-{name}-"):
                return


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="Jobs, or pods")
    size = parser.parse_args().size
    rounds = {name: [asyncio.run(hold(make, size))] for name, make in BACKLOGS.items()}
    compared = {"muster": rounds["pods"], "jobs": rounds["jobs"]}
    verdicts = [report.verdict(Target(each, NOISE, "jobs"), compared) for each in _FIGURES]
    print(*report.table(rounds), "", *report.details(rounds), "", sep="\n")
    print(*(f"pods: {words}" for _, words in verdicts), sep="\n")
    return int(any(missed for missed, _ in verdicts) or bool(rounds["groups"][0].faults))


if __name__ == "__main__":
    sys.exit(main())
