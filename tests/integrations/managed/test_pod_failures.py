"""The pods in `pods/` are as the kubelets of Kubernetes 1.34 reported them, less their specs."""

import json
from pathlib import Path

import msgspec
import pytest

from muster.api.k8s.pod import Pod
from muster.core.lifecycle.state import FaultKind
from muster.integrations.managed.pod_failures import exit_code_of, fault_of

FOLDER = Path(__file__).with_name("pods")
MACHINE, PROGRAM, MANIFEST = FaultKind.MACHINE, FaultKind.PROGRAM, FaultKind.MANIFEST
HEALTHY = (None, "", None)
# Whose fault, words of the cause, and the exit code.
EXPECTED = {
    "bound-to-zero-gpu": (MACHINE, "OutOfnvidia.com/gpu", None),
    "gpu-key-removed-kubelet-restart": HEALTHY,
    "gpu-unchanged-kubelet-restart": HEALTHY,
    "gpu-zero-kubelet-restart": (MACHINE, "OutOfnvidia.com/gpu", 143),
    "plugin-bound-to-unhealthy": (MACHINE, "UnexpectedAdmissionError", None),
    "plugin-gone-kubelet-restart": HEALTHY,
    "plugin-unhealthy-still-running": HEALTHY,
    "node-deleted-final": (MACHINE, "its node was deleted", None),
    "node-notready": HEALTHY,  # only the node itself tells
    "taint-evicted-after-kubelet-return": (MACHINE, "DeletionByTaintManager", 137),
    "taint-evicted-stuck-terminating": (MACHINE, "DeletionByTaintManager", None),
    "eviction-final-exit0": (MACHINE, "drain", None),
    "eviction-final-sigkill": (MACHINE, "drain", 137),
    "eviction-final": (MACHINE, "drain", 143),
    "eviction-terminating": (MACHINE, "drain", None),
    "preempted-final": (MACHINE, "preempted", 143),
    "preempted-terminating": (MACHINE, "preempted", None),
    "oom-child-only": HEALTHY,
    "oom-instant-reported-as-error": (PROGRAM, "code 137", 137),
    "oomkilled": (PROGRAM, "out of memory", 137),
    "exit0-always": HEALTHY,
    "exit1-never-transient-pending": (PROGRAM, "code 1", 1),
    "exit1-never": (PROGRAM, "code 1", 1),
    "exit1-onfailure": (PROGRAM, "code 1", 1),
    "errimageneverpull": (MANIFEST, "missing:test", None),
    "errimagepull": (MANIFEST, "missing:test", None),
    "imagepullbackoff": (MANIFEST, "missing:test", None),
    "configmap-absent": (MANIFEST, 'configmap "absent" not found', None),
    "configmap-key": (MANIFEST, "key nope in ConfigMap", None),
    "configmap-volume-absent": HEALTHY,  # only an Event tells
    "secret-key": (MANIFEST, "key nope in Secret", None),
    "scheduling-gated": HEALTHY,
}


def pod(name, metadata=None, **status):
    body = json.loads((FOLDER / f"{name}.json").read_text())
    body["status"] |= status
    body["metadata"] |= metadata or {}
    return msgspec.convert(body, Pod)


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.iterdir()))
def test_every_recorded_pod(name):
    kind, words, code = EXPECTED[name]
    fault = fault_of(pod(name))

    assert (fault and fault.kind, exit_code_of(pod(name))) == (kind, code)
    assert words in (fault.text if fault else "")


def test_a_drain_or_a_preemption_says_nothing_against_the_node():
    names = ["eviction-final", "preempted-final", "bound-to-zero-gpu", "node-deleted-final"]

    assert [fault_of(pod(name)).of_node for name in names] == [False, False, True, True]


@pytest.mark.parametrize(
    ("reason", "message", "kind"),
    [
        ("Evicted", "The node was low on resource: memory.", MACHINE),
        ("Evicted", 'Usage of EmptyDir volume "x" exceeds the limit "1Gi".', PROGRAM),
        ("Evicted", 'Container c exceeded its local ephemeral storage limit "1Gi".', PROGRAM),
        ("Terminated", "Pod was terminated in response to imminent node shutdown.", MACHINE),
        ("SomethingNew", "Pod was rejected: for a reason yet to be invented", MACHINE),
        ("SysctlForbidden", "Pod was rejected: forbidden sysctl", MANIFEST),
        ("DeadlineExceeded", "Pod was active on the node longer than the deadline", PROGRAM),
        ("", "", PROGRAM),
    ],
)
def test_a_kubelets_own_verdict(reason, message, kind):
    assert fault_of(pod("bound-to-zero-gpu", reason=reason, message=message)).kind is kind


def test_a_vanished_container_is_the_machines_fault_unless_its_pod_was_deleted():
    ended = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}
    status = {"containerStatuses": [{"name": "c", "state": ended}]}
    deleted = {"deletionTimestamp": "2026-01-01T00:00:00Z"}

    assert fault_of(pod("exit1-never", **status)).kind is MACHINE
    assert fault_of(pod("exit1-never", deleted, **status)).kind is not MACHINE


def test_the_main_containers_code_counts_first():
    ends = [
        {"name": name, "state": {"terminated": {"exitCode": code}}}
        for name, code in (("proxy", 137), ("main", 2))
    ]

    assert exit_code_of(pod("exit1-never", containerStatuses=ends), "main") == 2


def test_a_missing_volume_is_named_from_its_event_for_as_long_as_the_pod_waits():
    prefix = 'MountVolume.SetUp failed for volume "v" : '
    absent, slow = f'{prefix}configmap "absent" not found', f"{prefix}failed to sync cache"
    fault = fault_of(pod("configmap-volume-absent"), failed_mount=absent)

    assert (fault.kind, 'configmap "absent" not found' in fault.text) == (MANIFEST, True)
    assert fault_of(pod("configmap-volume-absent"), failed_mount=slow) is None
    assert fault_of(pod("gpu-unchanged-kubelet-restart"), failed_mount=absent) is None
