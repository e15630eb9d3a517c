"""The flags that say where the real Kueue is."""

import argparse
import os
from pathlib import Path

from benchmarks.systems import Kueue


def add_kueue(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--kueue", type=Path, required=True, metavar="BINARY", help="Kueue 0.19's controller")
    add("--kueue-crds", type=Path, required=True, metavar="FOLDER", help="its CRDs, as YAML files")


def kueue_of(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> Kueue:
    if not (arguments.kueue.is_file() and os.access(arguments.kueue, os.X_OK)):
        parser.error(f"--kueue: {arguments.kueue} is not a program")
    if not any(arguments.kueue_crds.glob("*workloads.yaml")):
        parser.error(f"--kueue-crds: {arguments.kueue_crds} does not hold the CRD of Workloads")
    return Kueue(arguments.kueue, arguments.kueue_crds)
