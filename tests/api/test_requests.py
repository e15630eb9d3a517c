import msgspec
import pytest

from muster.api.errors import BadField
from muster.api.k8s.pod import PodSpec
from muster.api.podspec.requests import check_requests


@pytest.mark.parametrize(
    ("resources", "words"),
    [
        ({"requests": {"cpu": 2}, "limits": {"cpu": 1}}, r"main \(2 cpu\) are above its limits"),
        ({"limits": {"memory": "much"}}, "container main: resources.limits"),
    ],
)
def test_a_mistake_in_a_template_is_named_without_an_api_server(resources, words):
    spec = msgspec.convert({"containers": [{"name": "main", "resources": resources}]}, PodSpec)
    with pytest.raises(BadField, match=words):
        check_requests(spec)
