"""The options that describe a job, for `muster run` and for `muster.submit`."""

from typing import Annotated, Any, NamedTuple

from typer import Option


def _value(metavar: str, text: str, *spellings: str) -> Any:
    return Option(*spellings, metavar=metavar, help=text)


class Flags(NamedTuple):
    """They are as they were typed. An option that was not given has its default."""

    name: Annotated[
        str | None, _value("NAME", "The job's name; by default a new one.", "--name")
    ] = None
    queue: Annotated[str | None, _value("NAME", "A queue that `muster queues` lists.")] = None
    priority: Annotated[str | None, _value("CLASS", "The name of its priority class.")] = None
    nodes: Annotated[
        int | None, _value("N", "Run N processes, with ranks from 0.  [default: 1]")
    ] = None
    gpus: Annotated[
        str | None, _value("[FLAVOR:]G", "GPUs for each process, as in 8 or h100:8.")
    ] = None
    cpu: Annotated[
        str | None, _value("CORES", "CPUs for each process, as in 500m.  [default: 1]")
    ] = None
    memory: Annotated[str | None, _value("SIZE", "Memory for each process, as in 16GB.")] = None
    within: Annotated[
        str | None, _value("LEVEL", "Run all processes in one domain of a level, such as rack.")
    ] = None
    prefer_within: Annotated[
        str | None, _value("LEVEL", "Like --within, but use several sooner than wait for one.")
    ] = None
    time: Annotated[
        str | None, _value("TIME", "Its time limit, as in 90s, 2h or 1-12:00:00.", "--time")
    ] = None

    image: Annotated[
        str | None,
        _value("IMAGE", "The container image. Only the local cluster needs none.", "--image"),
    ] = None
    workdir: Annotated[
        str | None, _value("DIR", "Send this folder, less what git ignores, and run in the copy.")
    ] = None
    volume: Annotated[
        list[str] | None, _value("CLAIM:PATH", "Mount a volume claim. Add :ro for read-only.")
    ] = None
    env: Annotated[
        list[str] | None,
        _value("NAME[=VALUE]", "Set a variable; with no value, to yours.", "--env", "-e"),
    ] = None
    env_file: Annotated[list[str] | None, _value("FILE", "Set the variables in a .env file.")] = (
        None
    )
    secret: Annotated[
        list[str] | None, _value("NAME[=VALUE]", "Like --env, but keep the value in a Secret.")
    ] = None

    array: Annotated[
        str | None, _value("INDEXES", "Run a job for each index: 0-19%6 is twenty, six at once.")
    ] = None
    after_ok: Annotated[
        list[str] | None, _value("JOB", "Start after this job or array has succeeded.")
    ] = None
    after_any: Annotated[
        list[str] | None, _value("JOB", "Start after this job or array has ended in any way.")
    ] = None
    retries: Annotated[int | None, _value("N", "Start again after a failure, up to N times.")] = (
        None
    )
    requeue_on_timeout: Annotated[
        bool, Option("--requeue-on-timeout", help="Go back in line when the time limit is reached.")
    ] = False
    signal: Annotated[
        str | None,
        _value("NAME@SECONDS", "Send a signal before the time limit, as in USR1@120.", "--signal"),
    ] = None
    grace: Annotated[
        str | None, _value("TIME", "How long it has to stop, between SIGTERM and SIGKILL.")
    ] = None

    interactive: Annotated[
        bool, Option("--interactive", "-i", help="Connect your standard input to the job.")
    ] = False
    tty: Annotated[bool, Option("--tty", "-t", help="Give the job a terminal.")] = False

    def given(self) -> dict[str, Any]:
        """The fields that were set. A number counts even if it is 0."""
        values = self._asdict().items()
        return {name: v for name, v in values if v is not None and v is not False and v != []}


def spelled(field: str) -> str:
    return f"--{field.replace('_', '-')}"
