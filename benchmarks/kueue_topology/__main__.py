"""Place the same gangs with Kueue and with muster. Exits with 1 if muster ever does worse."""

import argparse
import asyncio
import hashlib
import logging
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec

from benchmarks.kueue_parity.arguments import add_kueue, kueue_of
from benchmarks.kueue_topology import verdict
from benchmarks.kueue_topology.driver import Placement, drive
from benchmarks.kueue_topology.generator import LEVELS, SORTS, Cluster, generate
from benchmarks.systems import Muster, System

GANGS = 2 * len(SORTS)  # for each cluster
Placements = dict[str, Placement]


def _placements(system: System, clusters: Sequence[Cluster], kept: Path | None) -> Placements:
    digest = hashlib.sha256(msgspec.json.encode(clusters)).hexdigest()[:12]
    path = kept and kept / f"{system.name}-{digest}.json"
    if path and path.exists():
        return msgspec.json.decode(path.read_bytes(), type=Placements)
    with tempfile.TemporaryDirectory(prefix="kueue-topology-") as folder:
        placements = asyncio.run(drive(system, clusters, Path(folder)))
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(placements))
    return placements


def _report(clusters: Sequence[Cluster], kueues: Placements, musters: Placements) -> bool:
    """Returns whether muster did worse with any gang, or broke a rule."""
    verdicts, by_level, has_lost = Counter[tuple[str, str]](), Counter[tuple[str, str]](), False
    for cluster, gang in ((each, gang) for each in clusters for gang in each.gangs):
        theirs, ours = kueues[gang.name], musters[gang.name]
        counts = verdict.domains(cluster, theirs), verdict.domains(cluster, ours)
        found, faults = verdict.compare(*counts), list(verdict.faults(cluster, gang, ours))
        verdicts[gang.sort, found] += 1
        for level, one, other in zip(LEVELS, *counts, strict=True) if theirs and ours else ():
            by_level[level, verdict.compare((one,), (other,))] += 1
        for text in verdict.faults(cluster, gang, theirs):
            print(f"{gang.name}, under Kueue: {text}")
        if faults or found in (verdict.MORE, verdict.ONLY_KUEUE):
            has_lost = True
            print(f"{gang.name}: {found}: Kueue {counts[0]}, muster {counts[1]}", *faults, sep="; ")
            print(f"    {msgspec.json.encode(gang.pod_sets).decode()}")
    for rows, table in ((SORTS, verdicts), (LEVELS, by_level)):
        print(f"\n{'':24}", *verdict.VERDICTS, sep="  ")
        for row in rows:
            print(f"{row:24}", *(f"{table[row, v]:{len(v)}}" for v in verdict.VERDICTS), sep="  ")
    return has_lost


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.kueue_topology", description=__doc__)
    add_kueue(parser)
    add = parser.add_argument
    add("--clusters", type=int, default=30, metavar="N", help=f"of {GANGS} gangs (default: 30)")
    add("--seed", type=int, default=0, metavar="S", help="which ones (default: 0)")
    add("--keep", type=Path, metavar="FOLDER", help="keep placements here, and reuse those it has")
    arguments = parser.parse_args()
    if arguments.clusters < 1:
        parser.error("--clusters must be 1 or more")
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    clusters = [generate(arguments.seed, number, GANGS) for number in range(arguments.clusters)]
    systems = (kueue_of(parser, arguments), Muster())
    return int(_report(clusters, *(_placements(s, clusters, arguments.keep) for s in systems)))


if __name__ == "__main__":
    sys.exit(main())
