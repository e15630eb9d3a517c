"""`muster run`."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from muster.api.documents import MOST_BYTES, read_documents
from muster.cli.connection import connect, is_local
from muster.cli.errors import CommandError
from muster.cli.files import read_file
from muster.cli.follow import many, progress
from muster.cli.follow.interrupt import next_steps, on_interrupt
from muster.cli.follow.logs import Selection
from muster.cli.follow.output import Output
from muster.cli.follow.tracker import TrackedJob, track
from muster.cli.local_cluster import mention_images
from muster.cli.lookup import array_of, command_for, handle
from muster.cli.options import ManifestFormat, Target
from muster.cli.sbatch import script
from muster.cli.sbatch.request import request_for
from muster.cli.signals import orderly_exit
from muster.cli.submit import payload
from muster.cli.submit.creation import Submission, delete_job
from muster.cli.submit.dry_run import formatted, objects_of
from muster.cli.submit.flags import Flags, spelled
from muster.cli.submit.manifest import Item, Resolved, read_items
from muster.cli.submit.report import TERMINAL
from muster.cli.submit.request import Request, prepare
from muster.cli.submit.stdin import read_input
from muster.cli.submit.submit import (
    draft_command,
    draft_manifests,
    restricted,
    submit_command,
    submit_manifests,
)
from muster.cli.terminal import print_error, say, warn
from muster.core.model.gpus import GPU
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.kube.parallel import for_each_parallel
from muster.view.jobs import JobView
from muster.view.names import array_handle


async def run(
    target: Target,
    command: Sequence[str],
    files: Sequence[str],
    flags: Flags,
    *,
    detach: bool,
    dry_run: ManifestFormat | None = None,
) -> int:
    is_script = bool(command) and script.is_script(command[0])
    if (flags.interactive or flags.tty) and not (files or is_script or dry_run):
        from muster.cli.shell import session  # it needs termios, which not every system has

        return await session.run(target, command, flags, detach=detach)
    _check_usage(command, files, flags)
    # Read the input first, so that a mistake in it does not start the local cluster for nothing.
    if files:
        items = [item for file in files for item in _read(file, flags.queue)]
        async with connect(target) as client:
            return await _run_items(client, target, items, flags.queue, dry_run, detach=detach)
    if is_script:
        request = request_for(command[0], command[1:], flags, TERMINAL)
    else:
        # If it was closed, its descriptor may by now be one of the event loop's.
        is_taken = sys.stdin is None or "-" in (flags.env_file or ())
        request = Request(command, flags, b"" if is_taken else read_input(command, TERMINAL))
    prepared = prepare(request, TERMINAL, payload.PART_TO_APPLY if dry_run else payload.PART)
    async with connect(target) as client:
        if dry_run:
            drafted = await draft_command(client, target, prepared)
            (first,) = await restricted(client, [drafted.first], TERMINAL)
            return _print([first, *drafted.copies(first)], dry_run)
        if flags.image and is_local(client.access):
            mention_images()
        submit = partial(submit_command, target=target, prepared=prepared)
        return await _submit(client, target, submit, from_command=True, detach=detach)


async def rerun(
    target: Target, job: str, name: str | None, *, detach: bool, dry_run: ManifestFormat | None
) -> int:
    from muster.cli.submit.rerun import copy_of  # the history's client takes a while to import

    async with connect(target) as client:
        item = await copy_of(client, job, name)
        return await _run_items(client, target, [item], None, dry_run, detach=detach)


async def _run_items(
    client: Client,
    target: Target,
    items: Sequence[Item],
    queue: str | None,
    dry_run: ManifestFormat | None,
    *,
    detach: bool,
) -> int:
    if dry_run:
        drafted = await draft_manifests(client, target, items, queue, TERMINAL)
        return _print(await restricted(client, drafted, TERMINAL), dry_run)
    is_from_file = bool(items[0].origin)
    if is_from_file and is_local(client.access) and any(item.job_kind for item in items):
        mention_images()
    submit = partial(submit_manifests, target=target, items=items, queue=queue)
    return await _submit(client, target, submit, from_command=not is_from_file, detach=detach)


def _print(resolved: Sequence[Resolved], output: ManifestFormat) -> int:
    sys.stdout.write(formatted(list(objects_of(resolved, TERMINAL)), output))
    return 0


async def _submit(
    client: Client,
    target: Target,
    submit: Callable[[Submission], Awaitable[None]],
    *,
    from_command: bool,
    detach: bool,
) -> int:
    submission = Submission(client, TERMINAL)
    tracked: list[TrackedJob] = []
    with on_interrupt(submission.jobs, tracked, target, client.access.namespace):
        with orderly_exit():
            await submit(submission)
        if not submission.jobs:
            say("there is no job to follow")
            return 0
        is_array = from_command and bool(array_of(submission.jobs[0]))
        # The jobs of an array are alike, so the first shows whether they can start.
        followed = submission.jobs[:1] if is_array and detach else submission.jobs
        async with track(client, followed) as watched:
            tracked += watched
            views = await (_await_first_status if detach else _follow)(client, tracked)
    groups = [(submission.jobs, tracked)] if is_array else [([t.job], [t]) for t in tracked]
    for jobs, of_group in groups:
        await _report_unfinished(
            client, target, jobs, of_group, from_command=from_command, detach=detach
        )
    if detach:
        return int(any(view.can_never_start for view in views))
    return progress.exit_code(views)


def _check_usage(command: Sequence[str], files: Sequence[str], flags: Flags) -> None:
    if command and files:
        raise CommandError(
            f"give a command or -f, not both; {command[0]!r} was taken for a command"
        )
    if not (command or files):
        raise CommandError(
            "there is nothing to run; write `muster run -- COMMAND` or `muster run -f FILE`"
        )
    if files and (given := [name for name in flags.given() if name != "queue"]):
        raise CommandError(
            f"{spelled(given[0])} is for a command; with -f, set that in the manifest"
        )
    if flags.queue == "":
        raise CommandError("--queue is empty; name one that `muster queues` lists")


def _read(file: str, queue: str | None) -> list[Item]:
    data, source = read_file(file, MOST_BYTES, "give -f a manifest's path")
    if file.endswith(script.SUFFIXES) or (
        script.has_directives(data) and b"apiVersion" not in data
    ):
        raise CommandError(f"{source} is an sbatch script; run it without -f: muster run {file}")
    items = read_items(read_documents(data, source), source, queue)
    for item in items:
        if queue and item.job_kind and item.label not in ("", queue):
            warn(f"{item} names its own queue, {item.label!r}, so --queue does not apply to it")
    return items


async def _follow(client: Client, tracked: Sequence[TrackedJob]) -> list[JobView]:
    follow = many.follow_to_end if many.are_many(tracked) else progress.follow_to_end
    return await follow(client, tracked, logs=Selection())


async def _await_first_status(client: Client, tracked: Sequence[TrackedJob]) -> list[JobView]:
    """For `--detach`: wait only until the controller has said something of each job."""

    def is_known(view: JobView, elapsed: float) -> bool:
        return not view.awaits_controller or elapsed >= progress.SLOW_AFTER

    return await asyncio.gather(
        *(progress.report_progress(client, t, Output(), is_known) for t in tracked)
    )


async def _report_unfinished(
    client: Client,
    target: Target,
    jobs: Sequence[GenericJob],
    tracked: Sequence[TrackedJob],
    *,
    from_command: bool,
    detach: bool,
) -> None:
    """Tell the user about a job or an array that can never start, or that `--detach` leaves."""
    job, namespace, whole = jobs[0], client.access.namespace, len(jobs) > 1
    name = array_handle(array_of(job)) if whole else handle(job)
    views = (each.view() for each in tracked if not each.gone)
    if stuck := next((view for view in views if view.can_never_start), None):
        if from_command and not any(each.was_admitted() for each in tracked):
            await for_each_parallel(reversed(jobs), partial(delete_job, client))
            remedy = f"The {'array' if whole else 'job'} was removed."
        else:
            cancel = command_for("cancel", job, target, namespace, whole_array=whole)
            remedy = f"The job stays, and starts once that is mended. To remove it: {cancel}"
        if GPU in (stuck.reason or "") and is_local(client.access):
            remedy += (
                "\nFor more GPUs, pretend ones if need be: muster down; muster up --gpus-per-node G"
            )
        print_error(f"{name} cannot start: {stuck.reason}\n{remedy}")
    elif detach:
        print(name)
        if from_command:
            say(f"{name} goes on\n{next_steps(job, target, namespace, whole_array=whole)}")
