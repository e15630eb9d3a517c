"""What a pod spec prefers decides its nodes."""

import msgspec
import pytest
from msgspec.structs import replace

from muster.api.k8s.pod import PodSpec
from muster.api.k8s.selectors import PREFERRED
from muster.api.podspec.defaults import PodDefaults
from tests.core.harness import Cluster
from tests.support.manifests import template

IN_B = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}


def by_zone(app):
    return {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": app}}}


def preferring(kind, **term):
    return {"affinity": {kind: {PREFERRED: [{"weight": 1, **term}]}}}


def spread(app):
    constraint = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", **by_zone(app)}
    return {"topologySpreadConstraints": [constraint]}


@pytest.mark.parametrize(
    ("spec", "nodes"),
    [
        ({}, {"no-zone": 1, "a": 1}),
        (preferring("nodeAffinity", preference=IN_B), {"b": 2}),
        (preferring("nodeAffinity", preference={}), {"no-zone": 1, "a": 1}),
        (preferring("podAffinity", podAffinityTerm=by_zone("db")), {"a": 2}),
        (preferring("podAntiAffinity", podAffinityTerm=by_zone("db")), {"no-zone": 1, "b": 1}),
        (spread("job"), {"a": 1, "b": 1}),
        (spread("db"), {"b": 2}),
    ],
)
def test_a_preference_is_read(spec, nodes):
    cluster = Cluster().node("no-zone", 1).node("a", 2, {"zone": "a"}).node("b", 3, {"zone": "b"})
    cluster.pod("db", "a", {"cpu": 1}, labels={"app": "db"})
    pod = msgspec.convert(template(requests={"gpu": 1}, **spec)["spec"], PodSpec)
    role = replace(PodDefaults().read("ns", pod, {"app": "job"}), count=2)
    assert cluster.submit("job", role).nodes_of("job") == nodes
