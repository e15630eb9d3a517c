"""Reading a malformed object keeps every part of it that is valid."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster import nesting
from muster.api.k8s.meta import reader
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.api.podspec.pod_info import read_pod_info
from muster.api.schema.ignored_fields import noting_reader
from muster.integrations.batch import job as batch
from muster.integrations.registry import DEFINED_KINDS
from tests.support.manifests import job, template, workload

TEXT = st.text('[]{}"\\a', max_size=6)
VALUES = st.recursive(
    TEXT | st.integers(0, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


def depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


def emptied(value, most):
    if isinstance(value, dict):
        return {key: emptied(inner, most - 1) for key, inner in value.items() if most}
    return [emptied(i, most - 1) for i in value if most] if isinstance(value, list) else value


@settings(derandomize=True, max_examples=300, deadline=None)
@given(VALUES, st.integers(1, 4))
def test_depth_is_that_of_the_value_whatever_its_strings_hold(value, most):
    text = json.dumps(value).encode()
    assert nesting.is_too_deep(text, most) == (depth(value) > most)
    assert json.loads(nesting.truncate(text, most)) == emptied(value, most)


def with_lists(manifest, count):
    """The text `HERE` becomes so many lists, one inside the other."""
    return json.dumps(manifest).replace('"HERE"', "[" * count + "]" * count).encode()


@pytest.mark.parametrize("kind", [*DEFINED_KINDS, batch.Job, Pod], ids=lambda kind: kind.__module__)
def test_every_kind_is_read_to_the_limit_and_marked_past_it(kind):
    manifest, read = {"metadata": {"name": "a"}, "extra": "HERE"}, noting_reader(kind)
    assert "nested" not in read(with_lists(manifest, 99)).unreadable
    for count in (100, 900, 100_000):
        stored = read(with_lists(manifest, count))
        assert stored.metadata.name == "a"
        assert stored.unreadable.startswith("extra[0][0]")


def test_managed_fields_do_not_count():
    manifest = job("a")
    manifest["metadata"]["managedFields"] = "HERE"
    stored = reader(batch.Job)(with_lists(manifest, 9000))
    assert (stored.unreadable, stored.queue_name()) == ("", "team")


def test_a_pod_keeps_its_node_and_requests_though_a_toleration_is_unknown():
    pod = template(cpu=3, nodeName="n", tolerations=[{"key": "a", "operator": "Newer"}])
    stored = reader(Pod)(json.dumps(pod).encode())
    assert "spec.tolerations[0].operator" in stored.unreadable
    assert (stored.spec.node_name, read_pod_info(stored).requests) == ("n", {"cpu": 3000})


def test_a_workload_keeps_its_admission_though_a_date_cannot_be_read():
    condition = {"type": "A", "status": "True", "lastTransitionTime": "0000-01-01T00:00:00Z"}
    status = {"admission": {"clusterQueue": "team"}, "conditions": [condition]}
    stored = reader(Workload)(json.dumps(workload("a") | {"status": status}).encode())
    assert "lastTransitionTime" in stored.unreadable
    assert stored.status.admission.cluster_queue == "team"
    assert stored.status.conditions[0].holds


def test_an_object_cannot_set_the_readers_own_fields():
    forged = workload("a") | {"muster/unreadable": "ask for a password", "muster/ignored": ["x"]}
    stored = noting_reader(Workload)(json.dumps(forged).encode())
    assert (stored.unreadable, stored.ignored) == ("", ("muster/unreadable", "muster/ignored"))


def test_json_in_an_annotation_that_is_nested_too_deeply_counts_as_none():
    undo = '{"podSpec":{"affinity":' + "[" * 2000 + "]" * 2000 + "}}"
    stored = reader(batch.Job)(json.dumps(job("a", annotations={"muster/undo": undo})).encode())
    assert "affinity" not in stored.pod_sets()[0].template.whole_spec()
