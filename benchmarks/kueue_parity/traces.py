"""Getting the traces of many scenarios, in batches, and keeping them for another look."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from benchmarks.kueue_parity.driver import drive
from benchmarks.kueue_parity.scenario import Scenario, Trace
from benchmarks.systems import System

BATCH = 100


async def collect(
    system: System, scenarios: Sequence[Scenario], kept: Path | None
) -> dict[str, Trace]:
    traces: dict[str, Trace] = {}
    for fair in (False, True):
        alike = [scenario for scenario in scenarios if scenario.fair is fair]
        for start in range(0, len(alike), BATCH):
            traces |= await _batch(system, alike[start : start + BATCH], kept)
    return traces


async def _batch(
    system: System, scenarios: Sequence[Scenario], kept: Path | None
) -> dict[str, Trace]:
    digest = hashlib.sha256(msgspec.json.encode(scenarios)).hexdigest()[:12]
    path = kept and kept / f"{system.name}-{digest}.json"
    if path and path.exists():
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Trace])
    with tempfile.TemporaryDirectory(prefix="kueue-parity-") as folder:
        traces = await drive(system, scenarios, Path(folder))
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(traces))
    return traces
