import pytest

from tests.faults.chaos import Chaos


@pytest.mark.usefixtures("programs")
@pytest.mark.timeout(600)
async def test_the_invariants_hold_on_a_real_control_plane(tmp_path):
    chaos = Chaos(
        jobs=40,
        kills=4,
        restarts=1,
        tick=2,
        ticks=12,
        size=2,
        quiet=3,
        timeout=300,
        all_heals=True,
    )
    tally = await chaos.run(tmp_path)
    assert tally["kills"] == 4
    assert tally["requests struck"]
    assert tally["jobs complete"] + tally["jobs completed"] + tally["jobs succeeded"] > 10
