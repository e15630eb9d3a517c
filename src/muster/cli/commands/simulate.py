"""`muster simulate`."""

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
from muster.simulate.racks import Racks
from muster.simulate.replay import Replay
from muster.simulate.report import Report, report
from muster.simulate.trace import MOST_BYTES, Job, Limits, read_trace


class ClusterOptions(NamedTuple):
    nodes: int | None
    gpus_per_node: int
    files: Sequence[str]
    what_if: Sequence[str]
    faults: str | None
    config: Path | None
    rack_size: int | None
    fewest_racks: bool


class _Case(NamedTuple):
    name: str
    cluster: SimulatedCluster
    gangs: Sequence[Gang]
    outages: Sequence[Outage]


def simulate(
    trace: str,
    options: ClusterOptions,
    policies: Sequence[str],
    limits: str,
    checkpoint_every: str,
    save: str,
    output: Format,
) -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # asyncio's handler needs an await
    data, source = read_file(trace, MOST_BYTES, "give the path of a CSV file")
    jobs = [job.limited(Limits(limits)) for job in read_trace(data, source, say)]
    interval = parse_duration(checkpoint_every, "--checkpoint-every")
    cases = _cases(options, _policies(policies, options), jobs, source)
    svg_path, json_path = Path(f"{save}.svg"), Path(f"{save}.json")
    _require_writable(
        json_path, [trace, *options.files, *options.what_if, options.faults, options.config]
    )
    cluster = cases[0].cluster
    say(
        f"{counted(len(jobs), 'job')} on {counted(len(cluster.nodes), 'node')}, {cluster.gpus} GPUs"
    )
    if all(job.limit is None for job in jobs):
        say("no job has a time limit, so none can backfill; `--limits power-of-two` invents some")
    reports = [_replay(case, jobs, interval) for case in cases]
    results = {"jobs": len(jobs), "limits": limits, "checkpointEvery": interval, "replays": reports}
    svg_path.write_text(chart(reports), encoding="utf-8")
    json_path.write_bytes(msgspec.json.encode(results) + b"\n")
    if output is Format.JSON:
        tables.print_json(results)
    else:
        comparison.show(reports)
    say(f"wrote {svg_path} and {json_path}")
    return 0


def _policies(names: Sequence[str], options: ClusterOptions) -> list[Policy]:
    if unknown := [name for name in names if name not in list(Policy)]:
        raise CommandError(f"--policy is {unknown[0]!r}; write one of {', '.join(Policy)}")
    by_default = [Policy.DEFAULT] if options.what_if else list(Policy)
    return [Policy(name) for name in dict.fromkeys(names)] or by_default


def _cases(
    options: ClusterOptions, policies: Sequence[Policy], jobs: Sequence[Job], source: str
) -> list[_Case]:
    settings = controller_config.load(options.config)
    given = [each for file in options.files for each in _objects(file)]
    if options.nodes and any(isinstance(each, Node) for each in given):
        raise CommandError("both --nodes and the manifests give nodes; drop one")
    if options.fewest_racks and not options.rack_size:
        raise CommandError("--fewest-racks needs racks; add --rack-size N")
    faults = options.faults and read_file(options.faults, MOST_BYTES, "give --faults a JSON file")
    cases = []
    for variant in ("", *options.what_if):
        objects = given + (_objects(variant) if variant else [])
        if options.nodes:
            objects = plain_nodes(options.nodes, options.gpus_per_node, objects) + objects
        cluster = build_cluster(objects, settings.queue_config(), settings.timing())
        if options.rack_size:
            cluster = cluster.with_racks(Racks(options.rack_size, options.fewest_racks))
        gangs = cluster.gangs(jobs, source)
        outages = read_faults(*faults, list(cluster.nodes)) if faults else []
        for policy in policies:
            words = (policy if len(policies) > 1 or not variant else "", Path(variant).name)
            cases.append(
                _Case(" + ".join(filter(None, words)), cluster.with_policy(policy), gangs, outages)
            )
    return cases


def _objects(file: str) -> list[Object]:
    data, source = read_file(file, documents.MOST_BYTES, "give the path of a manifest")
    objects, others = read_objects(documents.read_documents(data, source), source)
    if others:
        warn(f"{source}: a replay takes no account of {', '.join(sorted(set(others)))}")
    return objects


def _require_writable(json_path: Path, inputs: Sequence[str | Path | None]) -> None:
    """Checked before the replays, since they take a while."""
    if not json_path.parent.is_dir():
        raise CommandError(f"there is no folder {json_path.parent}; create it, or change --save")
    if json_path.resolve() in {Path(each).resolve() for each in inputs if each}:
        raise CommandError(f"the results would overwrite {json_path}; change --save")


def _replay(case: _Case, jobs: Sequence[Job], checkpoint_every: float) -> Report:
    console, name = Console(stderr=True), printable(case.name)
    if not console.is_terminal:
        say(f"replaying {name}")
    columns = (*Progress.get_default_columns()[1:], MofNCompleteColumn(), _label(name))
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=len(jobs))
        replay = Replay(case.cluster, jobs, case.gangs, checkpoint_every)
        return report(case.name, replay.run(case.outages, lambda n: bar.update(task, completed=n)))


def _label(name: str) -> TextColumn:
    return TextColumn(name.replace("{", "{{").replace("}", "}}"), markup=False)
