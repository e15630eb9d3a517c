"""`muster why`."""

import shutil
import sys
import textwrap
import time
from collections.abc import Sequence

from muster.api.kueue.queues import LocalQueue
from muster.api.kueue.workload import Workload
from muster.cli import tables
from muster.cli.connection import connect
from muster.cli.failure import failure_excerpt
from muster.cli.follow import many
from muster.cli.follow.progress import sentence
from muster.cli.live import LiveJob, live_job, live_jobs, warn_if_no_controller
from muster.cli.lookup import GLOB
from muster.cli.objects import objects
from muster.cli.options import Format, Target
from muster.cli.parents import parent_of
from muster.cli.past import find_live_or_deleted
from muster.cli.terminal import printable
from muster.integrations.interface import GenericJob
from muster.integrations.queue_order import QueueOrder, queue_orders
from muster.kube.client import Client
from muster.kube.errors import Forbidden
from muster.view import tally
from muster.view.names import with_letter_first
from muster.view.why import Topic, Why, explain, explain_record


async def why(target: Target, reference: str, output: Format) -> int:
    async with connect(target) as client:
        jobs, records = await find_live_or_deleted(client, [reference])
        live = await _look_up(client, jobs)
        answers = await _explain(client, live)
        answers += (explain_record(each.job, each.attempts, time.time()) for each in records)
        excerpt = ""
        if len(answers) == 1 and output is not Format.JSON:
            excerpt = await failure_excerpt(
                client, answers[0].job, next(iter(jobs), None), answers[0].attempts
            )
    # The form of the answer follows from what was asked, and not from how many jobs there are.
    first, name = answers[0].job, reference.rpartition("/")[2]
    is_own_name = name == first.uid or first.name in (name, with_letter_first(name))
    is_parents = any((parent := parent_of(job)) and parent.name == name for job in jobs)
    is_one = is_own_name or not (first.array or is_parents or GLOB.search(name))
    if output is Format.JSON:
        tables.print_json(answers[0] if is_one else {"items": answers})
    elif len(answers) == 1:
        _print(answers[0])
        if excerpt:
            print(printable(f"\n{excerpt[0].upper()}{excerpt[1:]}"))
    else:
        views = [each.job for each in answers]
        print(printable(f"{tally.subject(views)}: {tally.counts(views)}"))
        for line in many.describe(views):
            print(f"  {printable(' '.join(line.split()))}")
    return 0


async def _look_up(client: Client, jobs: Sequence[GenericJob]) -> list[LiveJob]:
    if len(jobs) <= 1:
        return [await live_job(client, job) for job in jobs]
    everything = await live_jobs(client, jobs[0].metadata.namespace)
    by_uid = {each.job.metadata.uid: each for each in everything}
    return [by_uid.get(job.metadata.uid) or LiveJob(job, None, []) for job in jobs]


async def _explain(client: Client, found: Sequence[LiveJob]) -> list[Why]:
    if not found:
        return []
    namespace = found[0].job.metadata.namespace
    waiting = {job.metadata.uid: w for job, w, _ in found if w and not w.is_admitted}
    orders = await _queue_orders(client, namespace) if waiting else {}
    by_job = {uid: orders.get(workload.metadata.uid) for uid, workload in waiting.items()}
    lapsed, now = await warn_if_no_controller(client), time.time()
    return [
        explain(job, workload, pods, by_job.get(job.metadata.uid), now, no_controller=lapsed)
        for job, workload, pods in found
    ]


async def _queue_orders(client: Client, own_namespace: str) -> dict[str, QueueOrder]:
    """From all namespaces if the user may list them, and otherwise from the job's own."""
    for namespace in ("", own_namespace):
        try:
            queues = await objects(client, LocalQueue, namespace)
            workloads = await objects(client, Workload, namespace)
        except Forbidden:
            continue
        return queue_orders(workloads, queues, all_namespaces=not namespace)
    return {}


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
