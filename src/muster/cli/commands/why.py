"""`muster why`."""

import shutil
import sys
import textwrap
import time

from muster.api.kueue.queues import LocalQueue
from muster.api.kueue.workload import Workload
from muster.cli import tables
from muster.cli.connection import connect
from muster.cli.follow.progress import sentence
from muster.cli.live import live_job
from muster.cli.lookup import objects
from muster.cli.options import Format, Target
from muster.cli.past import find_job_or_record
from muster.cli.terminal import printable
from muster.controller.runtime import heartbeat
from muster.history.records import JobRecord
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.kube.errors import Forbidden
from muster.view.queue_order import QueueOrder, queue_orders
from muster.view.why import Topic, Why, explain


async def why(target: Target, reference: str, output: Format) -> int:
    async with connect(target) as client:
        found = await find_job_or_record(client, reference)
        if isinstance(found, JobRecord):
            answer = Why(found.job, None, ())
        else:
            answer = await _explain(client, found)
    if output is Format.JSON:
        tables.print_json(answer)
    else:
        _print(answer)
    return 0


async def _explain(client: Client, job: GenericJob) -> Why:
    _, workload, pods = await live_job(client, job)
    order = None
    if workload and not workload.status.admission:
        order = await _queue_order(client, workload)
    no_controller = await heartbeat.has_lapsed(client)
    return explain(job, workload, pods, order, time.time(), no_controller=no_controller)


async def _queue_order(client: Client, workload: Workload) -> QueueOrder | None:
    """From all namespaces if the user may list them, and otherwise from the job's own."""
    for namespace in ("", workload.metadata.namespace):
        try:
            queues = await objects(client, LocalQueue, namespace)
            workloads = await objects(client, Workload, namespace)
        except Forbidden:
            continue
        return queue_orders(workloads, queues, all_namespaces=not namespace).get(
            workload.metadata.uid
        )
    return None


def _print(answer: Why) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    margin, previous = max(map(len, Topic)) + 4, None

    def show(text: str, label: str, indent: int) -> None:
        lines = textwrap.wrap(
            printable(" ".join(text.split())),
            max(width - indent, 20),
            break_long_words=False,
            break_on_hyphens=False,
        )
        print(label.ljust(indent) + f"\n{' ' * indent}".join(lines))

    show(f"{answer.job.handle} {sentence(answer.job)}", "", 0)
    for finding in answer.findings:
        label = "" if finding.topic is previous else f"  {finding.topic.capitalize()}:"
        show(finding.text, label, margin)
        previous = finding.topic
