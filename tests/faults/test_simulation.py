import subprocess
import sys

import pytest

from tests.faults.invariants.always import Checker
from tests.faults.invariants.snapshot import Violation
from tests.faults.model.store import merged
from tests.faults.mutations import MUTATIONS
from tests.faults.simulation import Simulation
from tests.support.kuberay import ray_cluster

SEEDS, BATCH = 300, 50
RARE = {
    "a gate opens before the scheduler has corrected the charge": 516,
    "a pod that an ended job leaves running is not charged for its sidecar": 2257,
    "a dry run's first refusal is shown after another has taken its place": 3876,
    "a RayCluster whose pods are refused keeps its quota": 400,
    "a Ray worker that replaces a lost one is taken for a second start": 670,
    "a pod that a ResourceQuota refuses is moved from node to node for ever": 1000,
}


def faults(*words):
    """In a process of its own, where sets have the order that they have in every other."""
    command = [sys.executable, "-m", "tests.faults", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    return done.stdout


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_the_invariants_hold(first):
    assert f" {BATCH} seeds" in faults("seeds", first, first + BATCH, "--processes=1")


@pytest.mark.parametrize("fault", RARE)
def test_a_rare_bug_stays_fixed(fault):
    faults("replay", RARE[fault])


def test_a_ray_pod_beside_one_of_an_earlier_start_is_caught():
    checker = Checker()

    def start():
        for suspend in (True, False):
            cluster = ray_cluster("r", suspend=suspend)
            checker.see("RayCluster", merged(cluster, {"metadata": {"uid": "r", "namespace": "a"}}))

    def run(name):
        metadata = {"name": name, "uid": name, "labels": {"muster/job-uid": "r"}}
        pod = {"kind": "Pod", "metadata": metadata | {"resourceVersion": "1"}}
        checker.see("Pod", pod | {"spec": {"containers": []}})

    start()
    run("head")
    run("worker")
    start()
    with pytest.raises(Violation, match="a pod of another attempt lives"):
        run("second-head")


def test_a_seed_replays_exactly():
    first, again, other = (faults("replay", seed).splitlines()[-1] for seed in (7, 7, 8))
    assert first == again != other


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_bug_that_is_patched_in_is_caught(name):
    mutation = MUTATIONS[name]

    def violated_in(seed):
        try:
            with mutation.applied():
                Simulation(seed, mutation.odds).run()
        except Violation as error:
            return error.invariant
        return None

    seed = next(seed for seed in range(SEEDS) if violated_in(seed) is mutation.invariant)
    Simulation(seed, mutation.odds).run()
