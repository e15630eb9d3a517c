"""The values of the options that several commands share.

`syntax` declares them and `commands` receives them, so this module imports neither. As with
kubectl, the options that choose a cluster may go before or after the subcommand.
"""

import functools
import inspect
import shlex
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import typer
from typer import Option

_T = TypeVar("_T")


class Target(NamedTuple):
    namespace: Annotated[
        str | None,
        Option("--namespace", "-n", metavar="NAME", help="The namespace, if not the context's."),
    ] = None
    local: Annotated[
        bool, Option("--local", help="Use the local cluster, and start it if need be.")
    ] = False
    kubeconfig: Annotated[
        Path | None, Option(metavar="FILE", help="Use the cluster in this kubeconfig.")
    ] = None
    context: Annotated[
        str | None, Option(metavar="NAME", help="Use this context of the kubeconfig.")
    ] = None

    def spelled(self) -> list[str]:
        """The command-line options that give this target."""
        return [
            f"--{name}" if value is True else f"--{name} {shlex.quote(str(value))}"
            for name, value in self._asdict().items()
            if value
        ]


def with_target_options(
    command: Callable[..., None], *, hidden: bool = False
) -> Callable[..., None]:
    """Replace a command's first parameter, a `Target`, with the options that make one.

    With `hidden` it has none of its own, and gets only those that came before the subcommand.
    """
    options = {} if hidden else inspect.signature(Target).parameters

    @functools.wraps(command)
    def with_target(ctx: typer.Context, **arguments: Any) -> None:
        given = {name: value for name in options if (value := arguments.pop(name))}
        ctx.obj = (ctx.obj or Target())._replace(**given)
        command(ctx.obj, **arguments)

    kind = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter("ctx", kind, annotation=typer.Context),
        *list(inspect.signature(command).parameters.values())[1:],
        *options.values(),
    ]
    with_target.__annotations__ = {each.name: each.annotation for each in parameters}
    with_target.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [each.replace(kind=kind) for each in parameters]
    )
    return with_target


def with_fields_as_options(command: Callable[..., _T]) -> Callable[..., _T]:
    """Replace a command's parameter `flags`, a named tuple, with an option for each field."""
    signature = inspect.signature(command)
    group = signature.parameters["flags"].annotation

    @functools.wraps(command)
    def with_flags(target: Target, **arguments: Any) -> _T:
        flags = group(*map(arguments.pop, group._fields))
        return command(target, flags=flags, **arguments)

    target, *own = (each for each in signature.parameters.values() if each.name != "flags")
    options = [*inspect.signature(group).parameters.values(), *own]
    with_flags.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [target, *(each.replace(kind=each.KEYWORD_ONLY) for each in options)]
    )
    return with_flags


class ManifestFormat(StrEnum):
    YAML = "yaml"
    JSON = "json"


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


class Listing(StrEnum):
    """The format of a command that prints rows."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"
