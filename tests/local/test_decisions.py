"""The parts that need no cluster."""

from pathlib import Path

import pytest

from muster.kube.informer import Informer
from muster.kube.resource import PODS, SERVICES, Key
from muster.local.errors import LocalClusterError
from muster.local.node import admission, dns, downward, environment, status, volumes
from muster.local.node.pod import ContainerStatus, Missing, PodRejected, VolumeMount
from muster.local.node.sources import Sources
from muster.local.shape import Gpus, Shape, assign_devices, read_gpus
from tests.local.harness import container, gpus, model

SOURCES = Sources("ns", {("ConfigMap", "map"): {"a": b"1", "b": b"2"}}, {"": "jwt"})
RUNNING, WAITING = {"running": {}}, {"waiting": {}}
DONE, CRASHED = {"terminated": {"exitCode": 0}}, {"terminated": {"exitCode": 1}}


@pytest.mark.parametrize(
    ("shape", "machine", "devices"),
    [
        (Shape(), Gpus(), [[], []]),
        (Shape(), Gpus(3, ("0", "1", "2")), [["0", "1"], ["2"]]),
        (Shape(2, 1), Gpus(4, ("0", "1", "2", "3")), [["0"], ["1"]]),
        (Shape(2, 2), Gpus(4, ("1",)), [["1", "4"], ["5", "6"]]),
        (Shape(1, 0), Gpus(1, ("0",)), [[]]),
    ],
)
def test_gpus_are_dealt_to_nodes(shape, machine, devices):
    assert list(assign_devices(shape, machine).values()) == devices


@pytest.mark.parametrize(
    ("visible", "usable"), [(None, ("0", "1")), ("", ()), ("1", ("1",)), ("GPU-a", ("0",))]
)
def test_only_visible_gpus_are_used(visible, usable):
    assert read_gpus("0, GPU-aa\n1, GPU-bb\n", visible) == Gpus(2, usable)


@pytest.mark.parametrize(("nodes", "each"), [(0, None), (None, -1), (10**6, None)])
def test_impossible_shapes(nodes, each):
    with pytest.raises(LocalClusterError):
        Shape(nodes, each)


def test_init_containers_borrow_gpus_and_sidecars_keep_them():
    pod = model(
        container("", "one", resources=gpus(1)),
        container("", "two", resources=gpus(1)),
        initContainers=[
            container("", "side", resources=gpus(1), restartPolicy="Always"),
            container("", "init", resources=gpus(2)),
        ],
    )
    assigned = admission.assign_gpus(pod, "0123", taken={"1"})
    assert assigned == {"side": ["0"], "init": ["2", "3"], "one": ["2"], "two": ["3"]}
    with pytest.raises(PodRejected, match="requested: 3, used: 2, capacity: 4"):
        admission.assign_gpus(pod, "0123", taken={"0", "1"})


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$(A)-$(A)", "1-1"),
        ("$(UNSET) $A ${A} $", "$(UNSET) $A ${A} $"),
        ("$$(A) $$$(A) $$", "$(A) $1 $"),
        ("$(B)", "$(A)"),
        ("$(A", "$(A"),
    ],
)
def test_expansion(text, expanded):
    assert environment.expand(text, {"A": "1", "B": "$(A)"}) == expanded


def test_variables_see_only_those_before_them():
    absent = {"configMapKeyRef": {"name": "map", "key": "z", "optional": True}}
    env = [
        {"name": "X_a", "value": "$(X_a)$(X_b)$(LATER)"},
        {"name": "LATER", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['b']"}}},
        {"name": "ABSENT", "valueFrom": absent},
    ]
    whole = [{"prefix": "X_", "configMapRef": {"name": "map"}}]
    pod = model(container("", env=env, envFrom=whole))
    declared = environment.declared(pod, pod.spec.containers[0], SOURCES, {})
    assert declared == {"X_a": "12$(LATER)", "X_b": "2", "LATER": "2"}


@pytest.mark.parametrize(
    ("resource", "divisor", "value"),
    [
        ("requests.cpu", "0", "1"),
        ("requests.cpu", "1m", "700"),
        ("limits.cpu", "1", "8"),
        ("limits.memory", "1Mi", "2048"),
        ("requests.memory", "0", "0"),
    ],
)
def test_resource_fields(resource, divisor, value):
    pod = model(container("", resources={"requests": {"cpu": "700m"}, "limits": {"memory": "2Gi"}}))
    selector = {"resource": resource, "divisor": divisor}
    assert downward.resource(pod, selector, {"cpu": "8"}, "main") == value


def test_a_projected_volume():
    labels = {"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}
    sources = [
        {"configMap": {"name": "map", "items": [{"key": "a", "path": "x/y", "mode": 0o700}]}},
        {"secret": {"name": "absent", "optional": True}},
        {"downwardAPI": {"items": [labels]}},
        {"serviceAccountToken": {"path": "token"}},
    ]
    volume = {"name": "v", "projected": {"defaultMode": 0o440, "sources": sources}}
    assert list(volumes.files(model(), volume, SOURCES, {})) == [
        ("x/y", b"1", 0o700),
        ("labels", b'a="x\\"y"\nb="2"', 0o440),
        ("token", b"jwt", 0o440),
    ]


def test_a_missing_key_is_named():
    volume = {"name": "v", "configMap": {"name": "map", "items": [{"key": "z", "path": "z"}]}}
    with pytest.raises(Missing, match="couldn't find key z in ConfigMap ns/map"):
        list(volumes.files(model(), volume, SOURCES, {}))


def test_a_sub_path_stays_in_its_volume(tmp_path: Path):
    pod = model(volumes=[{"name": "v", "emptyDir": {}}])
    mount = VolumeMount("v", "/v", sub_path_expr="$(PART)")
    assert volumes.locate(pod, tmp_path, mount, {"PART": "a"}).source == tmp_path / "a"
    with pytest.raises(PodRejected, match="leads out"):
        volumes.locate(pod, tmp_path, mount, {"PART": "../a"})


def test_short_names_hold_in_one_namespace_only():
    assert "a.b" in dns.spellings(Key("ns", "a.b"), seen_from="ns")
    assert "a.b" not in dns.spellings(Key("ns", "a.b"), seen_from="other")


@pytest.mark.parametrize(
    ("value", "rewritten"),
    [
        ("job-0.job", "127.0.0.1"),
        ("job-0.job.ns.svc:29500", "127.0.0.1:29500"),
        ("job-0.jobs", "job-0.jobs"),
        ("/data/a.job", "/data/a.job"),
    ],
)
def test_peers_without_a_hosts_file(value, rewritten):
    assert dns.without_names(model(subdomain="job"), {"A": value}) == {"A": rewritten}


@pytest.mark.parametrize(
    ("states", "over", "verdict", "phase"),
    [
        ([RUNNING, WAITING], False, None, "Pending"),
        ([RUNNING, CRASHED], False, None, "Running"),
        ([DONE, DONE], False, status.DEADLINE_EXCEEDED, "Running"),
        ([DONE, DONE], True, None, "Succeeded"),
        ([DONE, CRASHED], True, None, "Failed"),
        ([DONE, WAITING], True, None, "Failed"),
        ([DONE, DONE], True, status.DEADLINE_EXCEEDED, "Failed"),
    ],
)
def test_phase(states, over, verdict, phase):
    known = {name: ContainerStatus(name, s) for name, s in zip("ab", states, strict=True)}
    progress = status.PodState("", known, failure=verdict, over=over)
    assert status.phase(model(container("", "a"), container("", "b")), progress) == phase


def test_restart_delays():
    assert [status.restart_delay(n) for n in (1, 2, 3, 6, 7, 9999)] == [0, 10, 20, 160, 300, 300]


def test_the_hosts_file_is_asked_first(tmp_path: Path, monkeypatch: pytest.MonkeyPatch):
    monkeypatch.setattr(dns, "NSSWITCH", switch := tmp_path / "of-the-machine")
    switch.write_text("passwd: files\nhosts:resolve [!UNAVAIL=return] files\n")
    _, ours = dns.HostsFiles(Informer(PODS, bytes), Informer(SERVICES, bytes)).open(
        model(), tmp_path
    )
    assert ours.target == switch
    assert "\nhosts: files resolve" in ours.source.read_text()
