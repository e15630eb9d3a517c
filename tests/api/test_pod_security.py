"""What is added to a pod for `restricted`, and what is left as its author wrote it."""

import pytest

from muster.api.podspec import security
from tests.support.kubectl import dig

HOME, USER = {"name": "HOME", "value": "/tmp"}, {"name": "USER", "value": "user"}


def pod(*contexts, of_pod=None, **container):
    containers = [{"securityContext": each, **container} for each in contexts]
    return {"containers": containers, "securityContext": of_pod}


@pytest.mark.parametrize(
    ("spec", "of_pod", "of_containers"),
    [
        (pod(None, {}), 7, [7, 7]),
        (pod(None, of_pod={"runAsUser": 5}), 5, [None]),
        (pod(None, of_pod={"runAsUser": 0}), 0, [None]),
        (pod(None, of_pod={"runAsNonRoot": True}), None, [None]),
        (pod({"runAsNonRoot": True}, {"runAsUser": 5}, None), None, [None, 5, 7]),
    ],
)
def test_only_a_container_that_names_no_user_gets_one_with_a_home(spec, of_pod, of_containers):
    restricted = security.restricted(spec, 7)

    containers = restricted["containers"]
    assert dig(restricted, "securityContext.runAsUser") == of_pod
    assert [dig(each, "securityContext.runAsUser") for each in containers] == of_containers
    assert [each.get("env") for each in containers] == [
        [HOME, USER] if user == 7 else None for user in of_containers
    ]
    assert security.restricted(restricted, 7) == restricted


def test_what_the_pod_sets_is_kept():
    home = {"name": "HOME", "value": "/data"}
    spec = pod({"capabilities": {"add": ["IPC_LOCK"]}}, {"privileged": True}, env=[home])

    first, second = security.restricted(spec, 7)["containers"]

    assert first["securityContext"]["capabilities"] == {"add": ["IPC_LOCK"], "drop": ["ALL"]}
    assert (first["env"], second) == ([USER, home], spec["containers"][1])


@pytest.mark.parametrize(
    "spec",
    [{"containers": "a"}, {"containers": [1]}, pod("a"), pod({"capabilities": 1}), pod({}, env=1)],
)
def test_a_malformed_pod_is_told_apart(spec):
    assert not security.is_well_formed(spec)
