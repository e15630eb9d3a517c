"""The options of `muster run` as Python values."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

from muster.cli.lookup import suggestion
from muster.cli.options import Target
from muster.cli.submit.flags import Flags
from muster.sdk.job import Job

_Path = str | PathLike[str]
_Variables = Mapping[str, object] | Sequence[str]  # a name alone passes the caller's value
_Jobs = Job[Any] | str | Sequence[Job[Any] | str]


class Options(TypedDict, total=False):
    """Each is the option of `muster run` that has its name. None is the same as leaving it out."""

    name: str | None
    queue: str | None
    priority: str | None
    nodes: int | None
    gpus: int | str | None
    cpu: float | str | None
    memory: str | None
    within: str | None
    prefer_within: str | None
    time: timedelta | str | None
    image: str | None
    workdir: _Path | None
    volume: Sequence[str] | None
    env: _Variables | None
    env_file: _Path | Sequence[_Path] | None
    secret: _Variables | None
    after_ok: _Jobs | None
    after_any: _Jobs | None
    retries: int | None
    requeue_on_timeout: bool | None
    signal: str | None
    grace: timedelta | str | None

    namespace: str | None
    local: bool | None
    kubeconfig: _Path | None
    context: str | None


_REPEATED = ("volume", "env", "env_file", "secret", "after_ok", "after_any")
_PLAIN = {"nodes": int, "retries": int, "requeue_on_timeout": bool, "local": bool}


def read_options(options: Mapping[str, object]) -> tuple[Target, Flags]:
    """Only types are checked here. The values are checked as the command line's are."""
    known = Options.__annotations__
    if unknown := next((name for name in options if name not in known), None):
        remedy = suggestion(unknown, known) or "give a function's keywords with functools.partial"
        raise TypeError(f"{unknown!r} is not an option of a job; {remedy}")
    typed = {name: _as_typed(name, value) for name, value in options.items() if value is not None}
    where = {name: typed.pop(name) for name in Target._fields if name in typed}
    return Target(**where), Flags(**typed)


def _as_typed(name: str, value: object) -> Any:
    if kind := _PLAIN.get(name):
        if not isinstance(value, kind):
            raise TypeError(f"{name} is {value!r}; give a value of type {kind.__name__}")
        return value
    if name == "kubeconfig":
        return Path(_word(value)).absolute()
    if name not in _REPEATED:
        return _word(value)
    if isinstance(value, Mapping):
        return [f"{variable}={text}" for variable, text in value.items()]
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return [*map(_word, value)] if several else [_word(value)]  # type: ignore[call-overload]


def _word(value: object) -> str:
    if isinstance(value, Job):
        return value.handle
    return f"{round(value.total_seconds())}s" if isinstance(value, timedelta) else str(value)
