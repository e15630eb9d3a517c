"""The commands, on a TrainJob that runs on the local cluster."""

from tests.cli.shell import ROOT


async def test_the_example_runs_and_runs_again(muster):
    ran = await muster.ok("run", "-f", ROOT / "examples" / "trainjob.yaml")
    assert "node 1 of 2 meets at ranks-node-0-0.ranks\n" in ran.out
    assert (await muster.ok("logs", "ranks", "--rank", "0")).out.startswith("node 0 of 2")
    shown = (await muster.ok("show", "ranks")).out
    assert "torch-distributed" in shown
    assert "sh -c" in shown

    again = await muster.ok("rerun", "ranks", "--name", "again")
    assert "node 1 of 2 meets at again-node-0-0.again\n" in again.out
