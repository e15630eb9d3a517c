"""`simulate`."""

import signal
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from muster.api import documents
from muster.api.k8s.duration import parse_duration
from muster.api.k8s.meta import Object
from muster.api.k8s.node import Node
from muster.cli import comparison, tables
from muster.cli.errors import CommandError
from muster.cli.files import read_file
from muster.cli.options import Format
from muster.cli.terminal import counted, printable, say, warn
from muster.controller import config as controller_config
from muster.core.model.gang import Gang
from muster.simulate.chart import chart
from muster.simulate.cluster import (
    Policy,
    SimulatedCluster,
    build_cluster,
    plain_nodes,
    read_objects,
)
from muster.simulate.faults import Outage, read_faults
from muster.simulate.replay import Replay
from muster.simulate.report import Report, report
from muster.simulate.trace import MOST_BYTES, Job, Limits, read_trace


class Cluster(NamedTuple):
    nodes: int | None
    gpus_per_node: int
    files: Sequence[str]
    what_if: Sequence[str]
    faults: str | None
    config: Path | None


class _Case(NamedTuple):
    name: str
    stage: SimulatedCluster
    gangs: Sequence[Gang]
    outages: Sequence[Outage]


def simulate(
    trace: str,
    cluster: Cluster,
    policies: Sequence[str],
    limits: str,
    checkpoint_every: str,
    save: str,
    output: Format,
) -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # this never yields to asyncio's
    data, source = read_file(trace, MOST_BYTES, "give the path of a CSV file")
    jobs = [job.limited(Limits(limits)) for job in read_trace(data, source)]
    interval = parse_duration(checkpoint_every, "--checkpoint-every")
    cases = _cases(cluster, _policies(policies, cluster), jobs, source)
    picture, figures = Path(f"{save}.svg"), Path(f"{save}.json")
    _require_writable(
        figures, [trace, *cluster.files, *cluster.what_if, cluster.faults, cluster.config]
    )
    stage = cases[0].stage
    say(f"{counted(len(jobs), 'job')} on {counted(len(stage.nodes), 'node')}, {stage.gpus} GPUs")
    if all(job.limit is None for job in jobs):
        say("no job has a time limit, so none can backfill; `--limits power-of-two` invents some")
    reports = [_replay(case, jobs, interval) for case in cases]
    whole = {"jobs": len(jobs), "limits": limits, "checkpointEvery": interval, "replays": reports}
    picture.write_text(chart(reports), encoding="utf-8")
    figures.write_bytes(msgspec.json.encode(whole) + b"\n")
    if output is Format.JSON:
        tables.print_json(whole)
    else:
        comparison.show(reports)
    say(f"wrote {picture} and {figures}")
    return 0


def _policies(names: Sequence[str], cluster: Cluster) -> list[Policy]:
    if unknown := [name for name in names if name not in list(Policy)]:
        raise CommandError(f"--policy is {unknown[0]!r}; write one of {', '.join(Policy)}")
    usual = [Policy.DEFAULT] if cluster.what_if else list(Policy)
    return [Policy(name) for name in dict.fromkeys(names)] or usual


def _cases(
    cluster: Cluster, policies: Sequence[Policy], jobs: Sequence[Job], source: str
) -> list[_Case]:
    chosen = controller_config.load(cluster.config)
    given = [each for file in cluster.files for each in _objects(file)]
    if cluster.nodes and any(isinstance(each, Node) for each in given):
        raise CommandError("both --nodes and the manifests give nodes; drop one")
    faults = cluster.faults and read_file(cluster.faults, MOST_BYTES, "give --faults a JSON file")
    cases = []
    for variant in ("", *cluster.what_if):
        objects = given + (_objects(variant) if variant else [])
        if cluster.nodes:
            objects = plain_nodes(cluster.nodes, cluster.gpus_per_node, objects) + objects
        stage = build_cluster(objects, chosen.queue_config(), chosen.timing())
        gangs = stage.gangs(jobs, source)
        outages = read_faults(*faults, list(stage.nodes)) if faults else []
        for policy in policies:
            words = (policy if len(policies) > 1 or not variant else "", Path(variant).name)
            cases.append(
                _Case(" + ".join(filter(None, words)), stage.with_policy(policy), gangs, outages)
            )
    return cases


def _objects(file: str) -> list[Object]:
    data, source = read_file(file, documents.MOST_BYTES, "give the path of a manifest")
    objects, others = read_objects(documents.read_documents(data, source), source)
    if others:
        warn(f"{source}: a replay takes no account of {', '.join(sorted(set(others)))}")
    return objects


def _require_writable(figures: Path, inputs: Sequence[str | Path | None]) -> None:
    """Before the replays, which take a while."""
    if not figures.parent.is_dir():
        raise CommandError(f"there is no folder {figures.parent}; create it, or change --save")
    if figures.resolve() in {Path(each).resolve() for each in inputs if each}:
        raise CommandError(f"the results would overwrite {figures}; change --save")


def _replay(case: _Case, jobs: Sequence[Job], checkpoint_every: float) -> Report:
    console, name = Console(stderr=True), printable(case.name)
    if not console.is_terminal:
        say(f"replaying {name}")
    columns = (*Progress.get_default_columns()[1:], MofNCompleteColumn(), _label(name))
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=len(jobs))
        replay = Replay(case.stage, jobs, case.gangs, checkpoint_every)
        return report(case.name, replay.run(case.outages, lambda n: bar.update(task, completed=n)))


def _label(name: str) -> TextColumn:
    return TextColumn(name.replace("{", "{{").replace("}", "}}"), markup=False)
