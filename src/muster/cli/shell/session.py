"""`muster run -it`: a job that lasts as long as the user's shell in it."""

import contextlib
from collections.abc import Sequence

from muster.api.k8s.pod import Pod
from muster.cli.connection import connect
from muster.cli.errors import CommandError
from muster.cli.follow import progress
from muster.cli.follow.output import Output
from muster.cli.follow.tracker import TrackedJob, track
from muster.cli.lookup import handle
from muster.cli.options import Target
from muster.cli.shell import choice, console, keeper
from muster.cli.signals import orderly_exit
from muster.cli.submit import compose
from muster.cli.submit.creation import Submission, delete_job
from muster.cli.submit.flags import Flags, spelled
from muster.cli.submit.report import TERMINAL
from muster.cli.submit.request import Request, prepare
from muster.cli.submit.submit import submit_command
from muster.cli.terminal import say, warn
from muster.kube.client import Client
from muster.kube.errors import KubeError

END_WITHIN = 60.0  # seconds from the shell's exit, after which the job is deleted instead
_UNATTENDED = ("array", "retries", "requeue_on_timeout", "signal")


async def run(target: Target, command: Sequence[str], flags: Flags, *, detach: bool) -> int:
    given = [spelled(name) for name in flags.given() if name in _UNATTENDED]
    if unattended := given + ["--detach"] * detach:
        raise CommandError(
            f"{unattended[0]} is for a job that runs by itself, so leave out -i and -t. To enter"
            " such a job while it runs, use `muster exec`."
        )
    if flags.tty and not console.has_terminal():
        warn("-t has no effect, since the input or an output is not a terminal")
    title = compose.stem(command) if command else "shell"
    command = command or choice.SHELL
    request = Request(
        [*keeper.command(), *command],
        flags._replace(interactive=True),
        title=title,
        program=command[0],
    )
    prepared = prepare(request, TERMINAL)

    async with connect(target) as client:
        submission = Submission(client, TERMINAL)
        tracked: list[TrackedJob] = []
        with orderly_exit():
            try:
                await submit_command(submission, target, prepared)
                async with track(client, submission.jobs) as tracked:
                    return await _use(client, tracked[0], command, flags)
            finally:
                if not any(each.view().ended or each.gone for each in tracked):
                    await _remove(submission)


async def _use(client: Client, tracked: TrackedJob, command: Sequence[str], flags: Flags) -> int:
    keepers = keeper.Keepers(client, tracked)
    async with keepers.attached():
        pod = await _first_pod(client, tracked, keepers, flags.nodes or 1)
        terminal = flags.tty and console.has_terminal()
        code = await console.run(
            client, pod, choice.main_container(pod), command, terminal=terminal
        )
        keepers.release(pod, code)

        def was_stopped() -> bool:
            latest = tracked.pods.get(pod.metadata.uid)
            return latest is None or latest.metadata.deleting

        await tracked.until(lambda: tracked.view().ended or was_stopped(), END_WITHIN)
    view = tracked.view()
    if not tracked.gone:
        as_asked = view.exit_code == code
        say(f"{handle(tracked.job)} {'has ended' if as_asked else progress.sentence(view)}")
    else:
        say(f"{handle(tracked.job)} was deleted")
    return code


async def _first_pod(
    client: Client, tracked: TrackedJob, keepers: keeper.Keepers, ranks: int
) -> Pod:
    """Wait, and say for what, until every rank runs."""

    def all_run(*_: object) -> bool:
        return sum(map(keepers.answers, choice.running(tracked.pods.values()))) >= ranks

    view = await progress.report_progress(client, tracked, Output(), all_run)
    name = handle(tracked.job)
    if tracked.gone:
        raise CommandError(f"{name} was deleted before it started")
    if view.can_never_start:
        raise CommandError(f"{name} cannot start: {view.reason}")
    if view.ended:
        raise CommandError(f"{name} {progress.sentence(view)}. With -i, its image must have `sh`.")
    return choice.pod_of_rank(tracked.job, choice.running(tracked.pods.values()), None)


async def _remove(submission: Submission) -> None:
    for job in submission.jobs:
        with contextlib.suppress(OSError):  # the terminal may be gone
            try:
                await delete_job(submission.client, job)
            except KubeError as error:
                warn(
                    f"cannot remove {handle(job)}: {error}. It ends by itself once it has run for"
                    f" {keeper.PATIENCE} s without you."
                )
            else:
                say(f"removed {handle(job)}")
