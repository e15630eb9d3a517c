import subprocess
import sys

import pytest

from tests.faults.promises import Broken
from tests.faults.relapses import RELAPSES
from tests.faults.simulation import Simulation

SEEDS, BATCH = 300, 50
RARE = {
    "quota comes back for a Job with a verdict, whose pod is not yet seen": 6578,
    "a reservation from before the first forecast is never shown": 9596,
    "a pod that was given back is taken off a job's new size too": 27960,
    "no node is said to hold a job that has nodes on another flavor": 69983,
    "a Job that has had successes stays charged while its next pod is refused": 80089,
    "an elastic job keeps a seat whose pod a ResourceQuota refuses": 90216,
}


def faults(*words):
    """In a process of its own, where sets have the order that they have in every other."""
    command = [sys.executable, "-m", "tests.faults", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    return done.stdout


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_the_promises_hold(first):
    assert f" {BATCH} seeds" in faults("seeds", first, first + BATCH, "--processes=1")


@pytest.mark.parametrize("fault", RARE)
def test_a_rare_fault_stays_mended(fault):
    faults("replay", RARE[fault])


def test_a_seed_replays_exactly():
    first, again, other = (faults("replay", seed).splitlines()[-1] for seed in (7, 7, 8))
    assert first == again != other


@pytest.mark.parametrize("name", RELAPSES)
def test_a_fault_that_is_put_back_is_caught(name):
    relapse = RELAPSES[name]

    def broken_in(seed):
        try:
            with relapse.put_back():
                Simulation(seed, relapse.odds).run()
        except Broken as error:
            return error.promise
        return None

    seed = next(seed for seed in range(SEEDS) if broken_in(seed) is relapse.promise)
    Simulation(seed, relapse.odds).run()
