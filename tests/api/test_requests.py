import msgspec
import pytest

from muster.api.errors import BadField
from muster.api.k8s.defaults import LimitRange
from muster.api.k8s.pod import PodSpec
from muster.api.podspec.requests import effective_requests

RANGES = [
    msgspec.convert(
        {"spec": {"limits": [{"type": "Container", "default": {"cpu": "500m"}}]}}, LimitRange
    )
]


def pod(**resources):
    return msgspec.convert({"containers": [{"name": "main", "resources": resources}]}, PodSpec)


def test_a_limit_that_the_user_did_not_write_is_traced_to_the_limit_range():
    with pytest.raises(
        BadField, match="requests 1 cpu, and the namespace's LimitRange gives it a limit of 500m"
    ):
        effective_requests(pod(requests={"cpu": 1}), RANGES)
    assert effective_requests(pod(requests={"cpu": 1}, limits={"cpu": 1}), RANGES).requests == {
        "cpu": 1000
    }
