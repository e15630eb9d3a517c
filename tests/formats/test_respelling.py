"""Edits that only spell a job differently, and those that look like it and are not."""

import json

import pytest

from muster.core.situation import Drift
from muster.formats.context import Context
from muster.formats.kinds import JOB_KINDS
from muster.formats.kueue import entry
from muster.formats.objects import reader
from tests.support.kubectl import name_of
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
        entry.wanted(reader(model)(json.dumps(job(kind, "j", each, 2)).encode()), Context())
        for each in (before, after)
    )
    assert have.spec.pod_sets
    return entry.drift(want, have, running=True, flexible=model.MAKES_PODS)


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_change_of_meaning_evicts(kind):
    expected = dict.fromkeys(SAME, Drift.NONE) | dict.fromkeys(RESHAPED, Drift.SHAPE)
    assert {name: drift(kind, *pair) for name, pair in (SAME | RESHAPED).items()} == expected
