"""Caching what is computed from one version of a job."""

import sys

import pytest
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.memo import REMEMBERED
from tests.integrations.volcano import vcjobs
from tests.support.training import pytorch_job, read


def with_metadata(job, **fields):
    return replace(job, metadata=replace(job.metadata, **fields))


def compute(job):
    return job.policy(), job.state(), job.pod_sets()


@pytest.mark.parametrize("job", [read(pytorch_job()), vcjobs.read()], ids=["kubeflow", "volcano"])
def test_one_version_is_computed_once(job):
    assert all(a is b for a, b in zip(compute(job), compute(job), strict=True))


def test_each_version_has_its_own_answer():
    small, large = (read(pytorch_job(roles={"Worker": n})) for n in (2, 3))
    assert small.metadata == large.metadata
    assert [job.pod_sets()[0].count for job in (small, large, small)] == [2, 3, 2]
    with pytest.raises(BadField, match="muster/port"):
        with_metadata(small, annotations={"muster/port": "none"}).policy()


@pytest.mark.parametrize(
    "uids", [["ours"], [str(n) for n in range(REMEMBERED)]], ids=["its next version", "other jobs"]
)
def test_the_cache_releases_a_job_after(uids):
    job = with_metadata(read(pytorch_job()), uid="ours")
    references = sys.getrefcount(job)
    compute(job)
    for uid in uids:
        compute(with_metadata(job, uid=uid))
    assert sys.getrefcount(job) == references
