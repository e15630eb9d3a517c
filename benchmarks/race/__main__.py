"""Time muster against a peer or a release. Exits with 1 if a target is missed or an audit fails.

Each system has a fresh control plane in each round. None has a webhook, a Lease or a client
throttle. All serve Kueue's API as v1beta2 alone, and muster plans nodes as it does by default.

cases:
  burst    1,000 suspended Jobs in 10 queues, from 32 submitters: first create to last unsuspend
  bound    the same, with the Job controller and the scheduler: first create to last pod bound
  single   50 Jobs, one at a time, on an idle cluster: median create to unsuspend
  backlog  5,000 waiting Jobs: resident memory, and the time from a restart to the first unsuspend
  runner   Kueue's performance runner: until all its Workloads are finished
  gang     a Volcano Job of 500 pods on 100 nodes: create to last pod bound
  indexed  an Indexed Job of that size: the same, and the size of its objects
"""

import argparse
import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.race import batch, gang, report, runner
from benchmarks.race.floor import Floor
from benchmarks.race.meter import Unfinished
from benchmarks.race.report import Target
from benchmarks.race.testbed import Result, Testbed, fresh_testbed
from benchmarks.systems import Kueue, Muster, Release, System, Volcano
from muster.local.control_plane import Component

_WHOLE_PLANE = (Component.CONTROLLER_MANAGER, Component.SCHEDULER)
_AS_FAST = Target("s to bind", 1.1, Release.name)


class Case(NamedTuple):
    run: Callable[[Testbed, int], Awaitable[Result]]
    size: int
    targets: list[Target]
    has_floor: bool = True
    extras: tuple[Component, ...] = ()  # beyond etcd and the API server


def _case(arguments: argparse.Namespace) -> Case:
    match arguments.case:
        case "burst":
            rate = Target("jobs/s", 1.75, "kueue", at_least=True)
            return Case(batch.burst, 1000, [rate, Target("writes a job", 4.5)])
        case "bound":
            return Case(batch.bound, 1000, [_AS_FAST], has_floor=False, extras=_WHOLE_PLANE)
        case "indexed":
            return Case(gang.indexed, 500, [_AS_FAST], has_floor=False, extras=_WHOLE_PLANE)
        case "single":
            return Case(batch.single, 50, [Target("ms to start", 0.75, "kueue")])
        case "backlog":
            targets = [Target("MiB", 0.5, "kueue"), Target("s from restart to start", 1, "kueue")]
            return Case(batch.backlog, 5000, targets, has_floor=False)
        case "runner":
            run = partial(runner.runner, arguments.runner, arguments.scenario)
            size = runner.size_of(arguments.scenario)
            return Case(run, size, [Target("s to finish", 0.5, "kueue")], has_floor=False)
    targets = [Target("s to bind", 0.5, "volcano"), _AS_FAST]
    return Case(gang.gang, 500, targets, extras=(Component.SCHEDULER,))


def _program(text: str) -> Path:
    if not ((path := Path(text)).is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return path.absolute()


def _crds(text: str) -> Path:
    if not any((path := Path(text)).glob("*queues.yaml")):
        raise argparse.ArgumentTypeError(f"{text} does not hold the CRDs, as YAML files")
    return path


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.race",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("case", choices=["burst", "bound", "single", "backlog", "runner", "gang", "indexed"])
    add("--rounds", type=_count, default=3, metavar="N", help="default: 3")
    add("--size", type=_count, metavar="N", help="Jobs or pods, in place of the case's own number")
    add("--only", nargs="+", choices=["muster", "release", "kueue", "volcano", "floor"])
    add("--release", metavar="COMMIT", help="also run muster as it was at this commit")
    add("--whole-plane", action="store_true", help="also run the Job controller and the scheduler")
    add("--kueue", type=_program, metavar="BINARY", help="Kueue 0.19's controller")
    add("--kueue-crds", type=_crds, metavar="FOLDER")
    add("--runner", type=_program, metavar="BINARY", help="Kueue's performance runner")
    add("--scenario", type=Path, metavar="FILE", help="the runner's generator.yaml")
    add("--volcano-scheduler", type=_program, metavar="BINARY", help="of Volcano 1.7")
    add("--volcano-controller", type=_program, metavar="BINARY")
    add("--volcano-crds", type=_crds, metavar="FOLDER")
    given = parser.parse_args()
    if bool(given.kueue) != bool(given.kueue_crds):
        parser.error("--kueue and --kueue-crds go together")
    volcano = (given.volcano_scheduler, given.volcano_controller, given.volcano_crds)
    if any(volcano) and not all(volcano):
        parser.error("--volcano-scheduler, --volcano-controller and --volcano-crds go together")
    if given.case == "runner" and not (
        given.runner and given.scenario and given.scenario.is_file()
    ):
        parser.error("this case needs --runner, and a file for --scenario")
    if given.case == "runner" and given.size:
        parser.error("the size of this case is in --scenario; leave out --size")
    if given.case == "backlog" and given.size and given.size < batch.RESTARTS:
        parser.error(f"this case needs a --size of {batch.RESTARTS} or more")
    if not _systems(given, _case(given)):
        parser.error("--only leaves nobody to run")
    return given


def _systems(given: argparse.Namespace, case: Case) -> list[System]:
    systems: list[System] = [Muster()]
    if given.release:
        systems.append(Release(given.release))
    peer = case.targets[0].peer
    if peer == Kueue.name and given.kueue:
        systems.append(Kueue(given.kueue, given.kueue_crds))
    if peer == Volcano.name and given.volcano_crds:
        systems.append(
            Volcano(given.volcano_scheduler, given.volcano_controller, given.volcano_crds)
        )
    if case.has_floor:
        systems.append(Floor())
    return [each for each in systems if not given.only or each.name in given.only]


async def _run_rounds(given: argparse.Namespace, case: Case) -> report.Rounds:
    """The order is reversed in every other round, so that a machine's drift favours nobody."""
    systems = _systems(given, case)
    rounds: dict[str, list[Result]] = {system.name: [] for system in systems}
    for number in range(1, given.rounds + 1):
        for system in systems if number % 2 else reversed(systems):
            async with fresh_testbed(
                system, _WHOLE_PLANE if given.whole_plane else case.extras
            ) as testbed:
                result = await case.run(testbed, given.size or case.size)
            rounds[system.name].append(result)
            said = {
                f"{result.figures[each.figure]:.2f} {each.figure}": None for each in case.targets
            }
            print(f"round {number}, {system.name}: {', '.join(said)}", file=sys.stderr)
    return rounds


def main() -> int:
    case = _case(given := _arguments())
    try:
        rounds = asyncio.run(_run_rounds(given, case))
    except Unfinished as error:
        print(error, file=sys.stderr)
        return 1
    verdicts = [report.verdict(target, rounds) for target in case.targets]
    print(*report.table(rounds), "", *report.details(rounds), "", sep="\n")
    print(*(words for _, words in verdicts), sep="\n")
    faulty = any(result.faults for results in rounds.values() for result in results)
    return int(faulty or any(missed for missed, _ in verdicts))


if __name__ == "__main__":
    sys.exit(main())
