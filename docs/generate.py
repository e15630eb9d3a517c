"""`python docs/generate.py` writes reference.md, from the command line's code and `muster.keys`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from muster import keys
from muster.api.kueue import constants as kueue
from muster.api.kueue.grants import VOLCANO_QUEUE_ANNOTATION
from muster.cli.options import Target
from muster.cli.syntax.app import app
from muster.integrations.volcano.job.annotations import PREEMPTABLE
from muster.keys import Definition

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
<!-- Written by docs/generate.py. Edit the Python source instead. -->

# Reference

This page lists every [command and option](#commands), and every
[label, annotation and finalizer](#labels-annotations-and-finalizers) of muster's. The controller's
settings are in [The controller](controller.md#configuration), and exit codes and JSON output are in
[Running jobs](jobs.md#exit-codes)."""
ABOUT_COMMANDS = """\
A `JOB` is a name, or `kind/name` as for kubectl. Every command takes `--help`, and
`muster --version` prints the version."""
ABOUT_CLUSTER_OPTIONS = """\
These options go before or after the name of a command. [Running jobs](jobs.md#which-cluster) says
which cluster is used without them."""
WRITERS = {
    "user": "Written by users",
    "admin": "Written by admins",
    "muster": "Written by muster",
}

# The keys of Kueue and Volcano. The code has their names, and only this table has their meanings.
ADOPTED_KEYS = [
    Definition(kueue.QUEUE, "label", "user", "a job", "The LocalQueue that it waits in."),
    Definition(
        kueue.PRIORITY_CLASS,
        "label",
        "user",
        "a job",
        "Its WorkloadPriorityClass, which counts in place of its pods' PriorityClass.",
    ),
    Definition(
        kueue.TIME_LIMIT,
        "label",
        "user",
        "a job",
        "The job is put on hold once it has been admitted for this many seconds in all.",
    ),
    Definition(
        kueue.MIN_PARALLELISM,
        "annotation",
        "user",
        "a batch Job",
        "The fewest pods that it may start with, if there is no room for its `parallelism`.",
    ),
    Definition(
        kueue.COMPLETIONS_FOLLOW,
        "annotation",
        "user",
        "an Indexed batch Job",
        "`true` if its `completions` are lowered too when it starts with fewer pods.",
    ),
    Definition(
        kueue.GATED_BY,
        "annotation",
        "user",
        "a job, or a Workload that has no job",
        "Keeps it out of line until the annotation is removed. The value says who will remove it.",
    ),
    Definition(
        kueue.ELASTIC,
        "annotation",
        "user",
        "a batch Job, a RayJob or a RayCluster",
        "`true` if it may [grow as it runs](ray.md#elastic-jobs), with no restart.",
    ),
    Definition(
        kueue.PREBUILT,
        "label",
        "user",
        "a job",
        "The [prebuilt Workload](queues.md#prebuilt-workloads) that it takes, in place of its own.",
    ),
    *(
        Definition(key, "annotation", "user", "a job's pod template", meaning)
        for key, meaning in {
            kueue.REQUIRED_TOPOLOGY: "Its pods go in one [domain](topology.md) of this level.",
            kueue.PREFERRED_TOPOLOGY: "The same if there is room, and otherwise in few domains.",
            kueue.UNCONSTRAINED_TOPOLOGY: "`true` if its pods may fill the smallest gaps.",
            kueue.SLICE_TOPOLOGY: "Each slice of its pods goes in one domain of this level.",
            kueue.SLICE_SIZE: "How many pods a slice has.",
            kueue.SLICE_CONSTRAINTS: "Up to three levels of slices, as a JSON list.",
            kueue.POD_SET_GROUP: "The templates that give the same name share one domain.",
        }.items()
    ),
    Definition(
        VOLCANO_QUEUE_ANNOTATION,
        "annotation",
        "user",
        "a Kubeflow or batch Job, its pod template, or a Namespace",
        "The Volcano Queue that the job [waits in](queues.md#which-queue). On a Namespace, an admin"
        " sets it as the default for that namespace's jobs.",
    ),
    Definition(
        PREEMPTABLE,
        "annotation",
        "user",
        "a Volcano Job, or any of its pod templates",
        "`false` if no other job of its Volcano Queue may preempt it. It also works as a label.",
    ),
    Definition(kueue.JOB_UID, "label", "muster", "a Workload", "The UID of its job."),
    Definition(kueue.POD_SET, "label", "muster", "a pod", "The name of its role."),
    Definition(kueue.LOCAL_QUEUE, "label", "muster", "a pod", "Its job's LocalQueue."),
    Definition(kueue.CLUSTER_QUEUE, "label", "muster", "a pod", "Its job's ClusterQueue."),
    Definition(
        kueue.FINALIZER,
        "finalizer",
        "muster",
        "a Workload or ClusterQueue",
        "Keeps a deleted Workload until its pods are gone, and a deleted ClusterQueue until it has"
        " no admitted jobs.",
    ),
]


def page() -> str:
    return "\n\n".join([INTRODUCTION, *_commands(), *_keys()]) + "\n"


def _commands() -> Iterator[str]:
    root = typer.main.get_command(app)
    assert isinstance(root, TyperGroup)
    commands = {name: c for name, c in root.commands.items() if isinstance(c, TyperCommand)}
    yield from ("## Commands", ABOUT_COMMANDS)
    yield _table(
        ("Command", "What it does"),
        ((f"[`{name}`](#muster-{name})", _help(each)[0]) for name, each in commands.items()),
    )
    yield from ("### Choosing a cluster", ABOUT_CLUSTER_OPTIONS)
    yield _option_table(root, [each for each in _options(root) if each.name in Target._fields])
    for name, command in commands.items():
        yield from _command(name, command)


def _command(name: str, command: TyperCommand) -> Iterator[str]:
    usage = " ".join(["muster", name, "[OPTIONS]", *_arguments(command)])
    yield from (f"### `muster {name}`", f"Usage: `{usage}`", *_help(command))
    options = _options(command)
    own = [each for each in options if each.name not in Target._fields]
    if own:
        yield _option_table(command, own)
    if own == options:
        yield "It takes none of the options that choose a cluster."


def _arguments(command: TyperCommand) -> Iterator[str]:
    for each in command.params:
        if isinstance(each, TyperArgument):
            one_or_more = each.required and each.nargs == -1
            yield f"{each.metavar}..." if one_or_more else f"{each.metavar}"


def _help(command: TyperCommand) -> list[str]:
    """Its paragraphs, each on one line."""
    return [" ".join(paragraph.split()) for paragraph in (command.help or "").split("\n\n")]


def _options(command: TyperCommand | TyperGroup) -> list[TyperOption]:
    return [each for each in command.params if isinstance(each, TyperOption)]


def _option_table(command: TyperCommand | TyperGroup, options: Iterable[TyperOption]) -> str:
    """The same words as `--help` has."""
    records = filter(None, (each.get_help_record(typer.Context(command)) for each in options))
    rows = ((f"`{flags}`", " ".join(text.split())) for flags, text in records)
    return _table(("Option", "Meaning"), rows)


def _keys() -> Iterator[str]:
    yield "## Labels, annotations and finalizers"
    yield (
        "The keys that start with `muster/` are muster's own. The others are Kueue's and Volcano's."
        " Pods also get the usual labels of [Kubeflow](kubeflow.md#pods-and-names) or Volcano."
    )
    for writer, heading in WRITERS.items():
        yield f"### {heading}"
        rows = (
            (f"`{each.key}`", f"{each.sort.title()} on {each.on}", each.meaning)
            for each in (*keys.DEFINITIONS, *ADOPTED_KEYS)
            if each.written_by == writer
        )
        yield _table(("Key", "Where", "Meaning"), rows)


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(heads), "|---" * len(heads) + "|", *map(line, rows)])


if __name__ == "__main__":
    PAGE.write_text(page())
