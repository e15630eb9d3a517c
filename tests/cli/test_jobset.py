"""The commands, on a JobSet that runs on the local cluster."""

from tests.cli.shell import ROOT


async def test_the_example_runs(muster):
    ran = await muster.ok("run", "-f", ROOT / "examples" / "jobset.yaml")
    line = "index 1 has 1000 rows and reports to steps-train-0-0.steps\n"
    assert f"[train-1-1] {line}" in ran.out
    assert line in (await muster.ok("logs", "steps", "--rank", "train-0-1")).out
