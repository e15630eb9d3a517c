"""Edits that only spell a job differently, and those that look like it and are not."""

import json

import pytest

from muster.api.k8s.meta import reader
from muster.api.podspec.defaults import PodDefaults
from muster.core.workload.observed import Drift
from muster.integrations.registry import JOB_KINDS
from muster.integrations.volcano.job.webhook import restorations
from muster.integrations.workload import builder as workload_builder
from tests.support.kubectl import name_of
from tests.support.volcano import on
from tests.upgrade.jobs import KINDS, job


def asks(**requests):
    return {"resources": {"requests": requests}}


def near(**term):
    terms = [{"topologyKey": "zone", **term}]
    return {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}


def template(container=None, **spec):
    return {"spec": {"containers": [{"name": "main", "image": "x", **(container or {})}], **spec}}


PORT = {"containerPort": 80}
SAME = {
    "a number as text": (template(asks(cpu=1)), template(asks(cpu="1"))),
    "thousandths": (template(asks(cpu="1000m")), template(asks(cpu="1"))),
    "a fraction": (template(asks(cpu=0.5)), template(asks(cpu="500m"))),
    "another unit": (template(asks(memory="1024Mi")), template(asks(memory="1Gi"))),
    "no resources": (template(), template({"resources": {}})),
    "no limits": (template({"resources": {"limits": {}}}), template({"resources": {}})),
    "no metadata": (template(), template() | {"metadata": {"creationTimestamp": None}}),
    "empty lists": (template({"ports": [], "env": []}, volumes=[]), template()),
    "empty maps": (template(nodeSelector={}, affinity={}, securityContext={}), template()),
    "zero values": (
        template({"ports": [PORT | {"hostPort": 0}], "tty": False}, hostNetwork=False, hostname=""),
        template({"ports": [PORT | {"protocol": "TCP"}]}),
    ),
    "a toleration": (
        template(tolerations=[{"key": "a", "operator": "Equal", "value": ""}]),
        template(tolerations=[{"key": "a"}]),
    ),
}
RESHAPED = {
    "more": (template(asks(cpu=1)), template(asks(cpu="1001m"))),
    "a unit that is not the same": (template(asks(memory="1G")), template(asks(memory="1Gi"))),
    "zero, which a LimitRange does not fill": (template(asks(cpu=0)), template()),
    "a label that must be empty": (template(nodeSelector={"gpu": ""}), template()),
    "a selector of all pods": (template(**near(labelSelector={})), template(**near())),
    "the host's network": (template(hostNetwork=True), template()),
}


def drift(kind, before, after):
    (model,) = (each for each in JOB_KINDS if name_of(each) == kind)
    have, want = (
        workload_builder.desired(
            reader(model)(json.dumps(job(kind, "j", each, 2)).encode()), PodDefaults()
        )
        for each in (before, after)
    )
    assert have.spec.pod_sets
    return workload_builder.drift(want, have, model.POD_CONTROL, running=True)


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_change_of_meaning_evicts(kind):
    expected = dict.fromkeys(SAME, Drift.NONE) | dict.fromkeys(RESHAPED, Drift.SHAPE)
    assert {name: drift(kind, *pair) for name, pair in (SAME | RESHAPED).items()} == expected


def mounts(**source):
    return template(volumes=[{"name": "v", **source}])


def field_of(**more):
    source = {"resourceFieldRef": {"resource": "limits.cpu", **more}}
    return template({"env": [{"name": "CPUS", "valueFrom": source}]})


def of_a_task(**fields):
    return {"tasks": [fields]}


def claim(**spec):
    return {"volumes": [{"mountPath": "/data", "volumeClaim": spec}]}


def in_templates(pairs):
    return {name: [of_a_task(template=each) for each in pair] for name, pair in pairs.items()}


RESPELLED_SPECS = {
    **in_templates(SAME),
    **in_templates(
        {
            "a divisor": (field_of(), field_of(divisor="0")),
            "a size": (
                mounts(emptyDir={"sizeLimit": "1024Mi"}),
                mounts(emptyDir={"sizeLimit": "1Gi"}),
            ),
            "an empty variable": (
                template({"env": [{"name": "A", "value": ""}]}),
                template({"env": [{"name": "A"}]}),
            ),
        }
    ),
    "no template": (
        of_a_task(),
        of_a_task(template={"metadata": {}, "spec": {"containers": None}}),
    ),
    "a duration": [{"policies": [on("*", "AbortJob", timeout=t)]} for t in ("90s", "1m30s")],
    "no policies": (of_a_task(policies=[]), of_a_task()),
    "no events": [{"policies": [on(3, "AbortJob", **more)]} for more in ({"events": []}, {})],
    "no plugins or volumes": ({"plugins": {}, "volumes": []}, {}),
    "the default retries": ({"maxRetry": 0}, {"maxRetry": 3}),
    "the default queue": ({"queue": ""}, {"queue": "default"}),
    "a task's defaults": (of_a_task(), of_a_task(name="default0", maxRetry=3, dependsOn={})),
    "a claim's size": (claim(**asks(storage="1024Gi")), claim(**asks(storage="1Ti"))),
}
CHANGED_SPECS = {
    **in_templates(RESHAPED),
    **in_templates(
        {
            "an image": (template(), template({"image": "y"})),
            "root": (template(), template(securityContext={"runAsUser": 0})),
            "no token": (template(), template(automountServiceAccountToken=False)),
            "a volume's source": (mounts(), mounts(emptyDir={})),
            "an argument like a quantity": [template({"args": [n]}) for n in ("1", "1000m")],
            "an empty argument": [template({"args": each}) for each in ([], [""])],
            "an empty label": (template(), template() | {"metadata": {"labels": {"a": ""}}}),
        }
    ),
    "a longer timeout": [{"policies": [on("*", "AbortJob", timeout=t)]} for t in ("1m", "1h")],
    "a plugin with no arguments": ({}, {"plugins": {"svc": []}}),
    "deletion at once": ({}, {"ttlSecondsAfterFinished": 0}),
    "no storage class": (claim(), claim(storageClassName="")),
    "nonsense": (of_a_task(policies=[]), {"tasks": [{"policies": [7], "dependsOn": 1}, 7]}),
}


@pytest.mark.parametrize("name", RESPELLED_SPECS | CHANGED_SPECS)
def test_a_volcano_jobs_spelling_is_restored_only_where_it_means_the_same(name):
    one, other = (RESPELLED_SPECS | CHANGED_SPECS)[name]
    assert bool(list(restorations(one, other))) is (name in RESPELLED_SPECS)
    if name != "nonsense":  # which is never stored
        assert bool(list(restorations(other, one))) is (name in RESPELLED_SPECS)
