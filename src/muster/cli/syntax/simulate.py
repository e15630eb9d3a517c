"""The command that replays a trace."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from muster.cli.options import Format, Target
from muster.cli.syntax.jobs import Output


async def simulate(
    target: Target,
    trace: Annotated[str, Argument(metavar="TRACE", hidden=True)],
    nodes: Annotated[
        int | None,
        Option(metavar="N", min=1, max=100_000, help="How many nodes, if no manifest has Nodes."),
    ] = None,
    gpus_per_node: Annotated[
        int, Option(metavar="G", min=1, max=1024, help="GPUs on each of those nodes.")
    ] = 8,
    rack_size: Annotated[
        int | None,
        Option(metavar="N", min=1, max=100_000, help="Put the nodes in racks of N."),
    ] = None,
    fewest_racks: Annotated[
        bool, Option("--fewest-racks", help="Jobs of several nodes wait for the fewest racks.")
    ] = False,
    files: Annotated[
        list[str] | None,
        Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="Manifests of queues and Nodes. With no queues, all jobs share one.",
        ),
    ] = None,
    what_if: Annotated[
        list[str] | None, Option(metavar="FILE", help="Also replay with these manifests on top.")
    ] = None,
    policy: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="default, strict-fifo or best-effort-fifo. Else all three."),
    ] = None,
    limits: Annotated[
        Literal["trace", "none", "exact", "power-of-two"],
        Option(help="The jobs' time limits: the trace's own, or made from their durations."),
    ] = "trace",
    faults: Annotated[
        str | None, Option(metavar="FILE", help="When nodes fail and come back, in JSON.")
    ] = None,
    checkpoint_every: Annotated[
        str, Option(metavar="TIME", help="How often jobs save their work; 0 if never.")
    ] = "30m",
    config: Annotated[
        Path | None, Option(metavar="FILE", help="The controller's settings.")
    ] = None,
    save: Annotated[
        str, Option(metavar="NAME", help="Write NAME.svg and NAME.json.")
    ] = "simulation",
    output: Output = Format.TABLE,
) -> int:
    """Replay a CSV of jobs, and compare policies or quotas.

    TRACE has the columns submission_time, duration and num_gpu, and may have queue, priority and
    time_limit.
    """
    from muster.cli.commands import simulate

    cluster = simulate.ClusterOptions(
        nodes, gpus_per_node, files or [], what_if or [], faults, config, rack_size, fewest_racks
    )
    return simulate.simulate(trace, cluster, policy or [], limits, checkpoint_every, save, output)
