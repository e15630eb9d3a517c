"""How quick the dashboard is with many jobs: `python -m benchmarks.dashboard [JOBS]`.

It fills a local cluster of its own with Jobs that wait for quota, and times the real `muster ui`
from Chromium, which must be on PATH. It measures once the machine is quiet.
"""

import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil
from playwright.async_api import Page, async_playwright

from benchmarks import listing
from muster.api.kueue.constants import QUEUE
from muster.api.kueue.queues import LocalQueue
from muster.cli.objects import objects
from muster.integrations.batch.job import Job
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.resource import Json, resource_of

MUSTER = (sys.executable, "-m", "muster")
ROUNDS = 20
QUIET_BELOW = 20  # per cent of all cores
QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-gpu")

FETCH = """async (path) => {
  const start = performance.now(), body = await (await fetch(`api/${path}`)).arrayBuffer();
  return [performance.now() - start, body.byteLength];
}"""
SEARCH = """async (name) => {
  const box = document.querySelector("input"), start = performance.now();
  box.value = name;
  box.dispatchEvent(new Event("input"));
  do await new Promise(requestAnimationFrame);
  while (![...document.querySelectorAll("tbody th a")].every((a) => a.text.includes(name)));
  return performance.now() - start;
}"""


def job(number: int) -> Json:
    gpus = {"limits": {"nvidia.com/gpu": 1}}
    main = {"name": "main", "image": "unused", "command": ["sleep", "1h"], "resources": gpus}
    pod = {"restartPolicy": "Never", "containers": [main]}
    return {
        "apiVersion": Job.API_VERSION,
        "kind": Job.KIND,
        "metadata": {"name": f"sweep-{number}", "labels": {QUEUE: "default"}},
        "spec": {"suspend": True, "activeDeadlineSeconds": 3600, "template": {"spec": pod}},
    }


async def fill(config: Path, count: int) -> None:
    numbers = iter(range(count))
    async with Client(kubeconfig.load([config])) as client:

        async def submit() -> None:
            for number in numbers:
                await client.create(resource_of(Job), "default", job(number))

        await asyncio.gather(*(submit() for _ in range(8)))
        while True:
            (queue,) = await objects(client, LocalQueue)
            if queue.status.pending_workloads + queue.status.admitted_workloads >= count:
                break
            await asyncio.sleep(1)
    # The controller goes on to write each job's reason and Event.
    while await asyncio.to_thread(psutil.cpu_percent, 5) > QUIET_BELOW:
        print("waiting for the machine to be quiet", flush=True)


async def measure(page: Page, count: int) -> None:
    start = time.monotonic()
    ui = await asyncio.create_subprocess_exec(*MUSTER, "ui", "--no-open", stdout=subprocess.PIPE)
    assert ui.stdout
    try:
        await page.goto(f"{(await ui.stdout.readline()).decode().strip()}#/jobs")
        await page.get_by_text(f"of {count:,}").wait_for(timeout=300_000)
        server = psutil.Process(ui.pid)

        def lap(what: str) -> None:
            cpu = sum(server.cpu_times())
            print(
                f"from the command to {what}: {time.monotonic() - start:.1f} s ({cpu:.1f} s of CPU)"
            )

        lap("the list")
        await page.get_by_role("button", name=f"All {count:,}").wait_for(timeout=300_000)
        lap("the counts by state")
        link = await page.locator("tbody th a").first.get_attribute("href") or ""
        for path in ("jobs", "overview", f"job?{link.partition('?')[2]}"):
            before = sum(server.cpu_times())
            replies = [await page.evaluate(FETCH, path) for _ in range(ROUNDS)]
            cpu = 1000 * (sum(server.cpu_times()) - before) / ROUNDS
            times, sizes = zip(*replies, strict=True)
            report(f"api/{path} ({max(sizes) / 1000:.0f} kB, {cpu:.0f} ms of CPU)", times)
        searches = [await page.evaluate(SEARCH, f"sweep-{10 + n}") for n in range(ROUNDS)]
        report("from a keystroke to its rows", searches)
        print(f"memory of muster ui: {server.memory_info().rss / 1e6:.0f} MB")
        print(f"load average: {psutil.getloadavg()[0]:.1f}")
    finally:
        ui.terminate()
        await ui.wait()


def report(what: str, times: Sequence[float]) -> None:
    print(f"{what}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")


async def run(config: Path, count: int) -> None:
    await fill(config, count)
    await asyncio.to_thread(listing.main)
    async with async_playwright() as playwright:
        program = shutil.which("chromium")
        browser = await playwright.chromium.launch(executable_path=program, args=QUIET)
        await measure(await browser.new_page(), count)


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        config = Path(home, "kubeconfig")
        os.environ.update(MUSTER_HOME=home, KUBECONFIG=str(config))
        subprocess.run([*MUSTER, "up", "--nodes=2", "--gpus-per-node=8"], check=True)
        try:
            asyncio.run(run(config, int(sys.argv[1]) if sys.argv[1:] else 10_000))
        finally:
            subprocess.run([*MUSTER, "down", "--delete"], check=True)


if __name__ == "__main__":
    main()
