"""How long a job of each kind says that it runs."""

import json

import pytest

from muster.api.k8s.meta import reader
from muster.api.kueue import constants as kueue
from muster.api.podspec.defaults import PodDefaults
from muster.integrations.registry import JOB_KIND_BY_NAME
from muster.integrations.workload import builder as workload_builder
from muster.integrations.workload.reader import read_run_time
from tests.support.manifests import job
from tests.support.training import pytorch_job
from tests.support.volcano import task, vcjob


@pytest.mark.parametrize(
    ("manifest", "used", "seconds"),
    [
        (job("j"), 0, None),
        (job("j", activeDeadlineSeconds=60), 50, 60),
        (job("j", activeDeadlineSeconds=2**62), 0, None),
        (job("j", labels={kueue.TIME_LIMIT: "90"}), 50, 40),
        (job("j", annotations={"muster/estimate": "1m"}, activeDeadlineSeconds=99), 0, 60),
        (job("j", annotations={"muster/estimate": "1d"}, labels={kueue.TIME_LIMIT: "9"}), 0, 9),
        (pytorch_job(run={"activeDeadlineSeconds": 30}), 0, 30),
        (vcjob("j", task("main"), runningEstimate="1h0m0s"), 0, 3600),
    ],
)
def test_the_least_of_what_it_states(manifest, used, seconds):
    kind = JOB_KIND_BY_NAME[manifest["apiVersion"], manifest["kind"]]
    workload = workload_builder.desired(reader(kind)(json.dumps(manifest).encode()), PodDefaults())
    workload.status.accumulated_past_execution_time_seconds = used
    assert read_run_time(workload) == seconds
