"""The main process of an interactive job, which ends the job once its user is gone.

A shell cannot be the main process: a container runtime leaves a terminal open when its client
vanishes, so the shell would hold its GPU for ever. So the shell is an exec, and the main process
reads a line from the client every few seconds. It exits when its input is closed, when the lines
stop or never begin, or with the exit code that a line gives.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator

from muster.api.k8s.pod import Pod
from muster.cli.follow.tracker import TrackedJob
from muster.cli.shell import choice
from muster.cli.tasks import background
from muster.kube import remote_command
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.informer import key_of
from muster.kube.remote_command import RemoteCommand

PATIENCE = 120  # seconds
LINE_EVERY, HELLO_EVERY = 15.0, 1.0
# Its standard error stays open as 3, since containerd ends an attach when either output is closed.
_SCRIPT = """\
exec 3>&2 2>/dev/null
gone() { echo "muster: the user's connection is gone, so the job ends"; exit 129; }
trap gone HUP
trap 'exit 143' TERM
while :; do
  (sleep %s; kill -HUP $$) &
  read -r line || gone
  kill -KILL $!
  case $line in
    hello) echo "muster: a user is connected. What they see is not logged" ;;
    ?*) exit "$line" ;;
  esac
done
"""


def command(patience: float = PATIENCE) -> list[str]:
    """It ignores further words, so the job can show the command that the user runs."""
    return ["sh", "-c", _SCRIPT % patience, "keeper"]


class Keepers:
    """The connections to the main processes of all the job's ranks."""

    def __init__(self, client: Client, tracked: TrackedJob) -> None:
        self._client = client
        self._tracked = tracked
        self._codes: dict[str, int] = {}
        self._released = asyncio.Event()
        self._answered: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def answers(self, pod: Pod) -> bool:
        """Whether its main process has begun, which it does only once `--workdir` is unpacked."""
        return self._answered[pod.metadata.uid].is_set()

    def release(self, pod: Pod, code: int) -> None:
        """Have that pod exit with the code, and the others succeed."""
        self._codes[pod.metadata.uid] = code
        self._released.set()

    @contextlib.asynccontextmanager
    async def attached(self) -> AsyncIterator[None]:
        async with background() as spawn:

            async def attach_as_they_start() -> None:
                seen = set[str]()
                while True:
                    for pod in choice.running(self._tracked.pods.values()):
                        if pod.metadata.uid not in seen:
                            seen.add(pod.metadata.uid)
                            spawn(self._keep(pod))
                    await self._tracked.change()

            spawn(attach_as_they_start())
            yield

    async def _keep(self, pod: Pod) -> None:
        container, answered = choice.main_container(pod), self._answered[pod.metadata.uid]

        async def on_output(channel: int, data: bytes) -> None:
            if data:  # the API server begins with an empty message
                answered.set()

        async def send_lines(keeper: RemoteCommand) -> None:
            while not answered.is_set():
                await keeper.write(b"hello\n")
                await _within(HELLO_EVERY, answered)
            while not await _within(LINE_EVERY, self._released):
                await keeper.write(b"\n")
            await keeper.write(b"%d\n" % self._codes.get(pod.metadata.uid, 0))

        connection = remote_command.connect(self._client, key_of(pod), container, ())
        async with connection as keeper, background() as spawn:
            spawn(send_lines(keeper))
            try:
                await keeper.wait(on_output)
            except KubeError:
                if not answered.is_set():  # later on, the shell's own connection shows the loss
                    raise


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
