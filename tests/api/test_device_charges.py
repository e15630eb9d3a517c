"""What the devices that a job claims cost, before its admission and after."""

import msgspec
import pytest
from msgspec.structs import replace

from muster.api.devices.charges import with_charges
from muster.api.devices.claims import Claims
from muster.api.errors import BadField
from muster.api.k8s.devices import DEVICE_KINDS
from muster.api.k8s.pod import Pod, PodSpec
from muster.controller import config
from muster.core.model.device_charge import IMPLICIT_PREFIX
from muster.core.model.gang import Gang, PodControl
from muster.core.model.gpus import is_gpu
from muster.core.model.resources import ONE
from muster.core.model.wait_reason import WaitCode
from muster.core.workload.info import WorkloadInfo
from tests.core.harness import SchedulerHarness, queue, role
from tests.support.claims import (
    GPUS,
    claim_template,
    claiming,
    device_class,
    exactly,
    first_available,
    resource_claim,
)

EXTENDED, OWN_NAME = "example.com/gpu", f"{IMPLICIT_PREFIX}nic"
MAPPINGS = {GPUS: "gpu", "old": "gpu"}
CLASSES = [device_class(extendedResourceName=EXTENDED), device_class("old"), device_class("nic")]


def claims_of(*manifests, mappings=MAPPINGS):
    kinds = {kind.KIND: kind for kind in DEVICE_KINDS}
    return Claims(mappings, (msgspec.convert(m, kinds[m["kind"]]) for m in (*CLASSES, *manifests)))


def charged(claims, spec, *roles, admission=None, name="job"):
    gang = Gang(name, "", name, "q", roles or (role({}),), control=PodControl.MANAGED)
    pod = claims.of_pod("", msgspec.convert(spec, PodSpec), set())
    pods = {each.name: [pod] for each in gang.roles}
    return with_charges(WorkloadInfo(gang, admission=admission), pods, claims)


def whole(amounts):
    return {name: n // ONE for name, n in amounts.items() if n}


def cost(info):
    (only,) = info.gang.roles
    return whole(only.charge_for(only.count))


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ([exactly(2)], {"gpu": 2}),
        ([exactly(2), exactly(1, "old"), exactly(1, "nic")], {"gpu": 3, OWN_NAME: 1}),
        ([first_available(exactly(1), exactly(4, "old"))], {"gpu": 4}),
        ([first_available(exactly(2), exactly(1, "nic"))], {"gpu": 2, OWN_NAME: 1}),
        ([exactly(None)], {"gpu": 8}),
        ([exactly(None, "nic")], {OWN_NAME: 1}),
        ([exactly(2, adminAccess=True)], {"gpu": 2}),
    ],
)
def test_a_claim_costs_the_most_that_it_could_get(requests, expected):
    claims = claims_of(claim_template("a", *requests))
    claims.most_for_one_node = {"gpu": 8}
    assert cost(charged(claims, claiming("a"))) == expected


def test_a_claim_for_all_devices_costs_what_it_has_got():
    claim = resource_claim("all", exactly(None))
    claim["status"] = {"allocation": {"devices": {"results": [{"request": "request-0"}] * 5}}}
    assert cost(charged(claims_of(claim), claiming(shared=["all"]))) == {"gpu": 5}


@pytest.mark.parametrize(("mappings", "name"), [(MAPPINGS, "gpu"), ({}, EXTENDED)])
def test_every_way_to_ask_for_a_class_is_charged_to_one_quota_once(mappings, name):
    claims = claims_of(claim_template("a"), mappings=mappings)
    info = charged(claims, claiming("a"), role({EXTENDED: 2, IMPLICIT_PREFIX + GPUS: 4, "cpu": 1}))

    assert cost(info) == {name: 7, "cpu": 1}
    assert whole(info.gang.roles[0].quota_usage.amounts) == {
        f"{GPUS}.deviceclass.resource.k8s.io/devices": 7,
        "count/resourceclaims.resource.k8s.io": 2,
    }


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (claiming("gone"), "ResourceClaimTemplate gone, which does not exist"),
        (claiming(shared=["gone"]), "ResourceClaim gone, which does not exist"),
        (claiming("tpus"), "DeviceClass tpu, which does not exist"),
    ],
)
def test_a_job_waits_for_what_is_missing(spec, words):
    reason = charged(claims_of(claim_template("tpus", exactly(of="tpu"))), spec).invalid_reason
    assert reason.code is WaitCode.CLAIM
    assert words in reason.text


def test_a_pod_has_the_claim_that_was_made_for_it_whatever_its_template_says():
    claims = claims_of(claim_template("a"), resource_claim("made", exactly(5)))
    status = {"resourceClaimStatuses": [{"name": "a", "resourceClaimName": "made"}]}
    pod = msgspec.convert({"spec": claiming("a"), "status": status}, Pod)
    info = WorkloadInfo(Gang("job", "", "job", "q", (role({}),)))

    assert cost(with_charges(info, {"main": [claims.of_existing(pod, set())]}, claims)) == {
        "gpu": 5
    }
    assert claims.of_existing(msgspec.convert({"spec": claiming("a")}, Pod), set()).problem


def test_a_shared_claim_that_is_being_deleted_counts_for_the_pods_that_have_it():
    going = resource_claim("all")
    going["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    claims, spec = claims_of(going), claiming(shared=["all"])

    bound = claims.of_existing(msgspec.convert({"spec": spec | {"nodeName": "n"}}, Pod), set())

    assert (len(bound.claims), bound.problem) == (1, None)
    assert "is being deleted" in charged(claims, spec).invalid_reason.text


def scheduled(*infos, gpus=8, **policies):
    harness = SchedulerHarness(queue("q", gpus, **policies), quota_only=True)
    for info in infos:
        harness.write(replace(info, gang=replace(info.gang, namespace="ns")))
    return harness.schedule()


def usage(harness, name="job"):
    return sum(harness.scheduler.cache.workloads[name].usage.values()) // ONE


@pytest.mark.parametrize(
    ("later", "expected", "grew"),
    [
        (claims_of(), {"gpu": 3}, False),
        (claims_of(claim_template("a", exactly(1))), {"gpu": 3}, False),
        (claims_of(claim_template("a", exactly(2)), mappings={GPUS: "new"}), {"gpu": 3}, False),
        (claims_of(claim_template("a", exactly(3))), {"gpu": 4}, True),
    ],
    ids=["deleted", "smaller", "mapped anew", "larger"],
)
def test_an_admitted_job_is_never_charged_less_or_under_another_name(later, expected, grew):
    own = role({EXTENDED: 1})
    first = charged(claims_of(claim_template("a", exactly(2))), claiming("a"), own)
    admission = scheduled(first).infos["job"].admission

    info = charged(later, claiming("a"), own, admission=admission)

    assert (cost(info), info.claims_grew, info.invalid_reason) == (expected, grew, None)


def test_a_shared_claim_is_charged_once_as_the_gang_grows_and_shrinks():
    claims = claims_of(claim_template("own"), resource_claim("all", exactly(3)))
    spec, lead = claiming("own", shared=["all"]), role({}, 1, "lead")
    workers = role({}, 4, min_count=1)
    other = charged(claims, claiming(shared=["all"]), name="a")
    harness = scheduled(other, charged(claims, spec, workers, lead))
    assert (usage(harness, "a"), usage(harness)) == (3, 5)

    assert usage(harness.finish("a")) == 8
    for roles, expected in (([replace(workers, count=2), lead], 6), ([role({}, 0), lead], 4)):
        info = charged(claims, spec, *roles, admission=harness.infos["job"].admission)
        harness.write(info, gang=replace(info.gang, namespace="ns"))
        assert (usage(harness.schedule()), info.claims_grew) == (expected, False)


def test_a_class_that_is_not_mapped_is_not_free_where_other_resources_are():
    info = charged(claims_of(claim_template("a", exactly(of="nic"))), claiming("a"))
    assert "DeviceClass nic; ask an admin" in scheduled(info, open_ended=True).reason("job").text


@pytest.mark.parametrize(
    ("mappings", "words"),
    [
        ([{"name": "a b", "deviceClassNames": ["a"]}], "[0].name is 'a b'"),
        ([{"name": "cpu", "deviceClassNames": ["a"]}], "[0].name is 'cpu'"),
        ([{"name": "a", "deviceClassNames": []}], "[0].deviceClassNames is empty"),
        ([{"name": "a", "deviceClassNames": ["A/b"]}], "[0].deviceClassNames has 'A/b'"),
        ([{"name": n, "deviceClassNames": ["c"]} for n in "ab"], "c, which is mapped to a already"),
        ([{"name": "a", "deviceClassNames": ["a"], "sources": [{}]}], "[0].sources is set"),
        ([{"name": "a"}], "deviceClassNames"),
    ],
)
def test_a_mapping_that_cannot_be_used_is_refused(mappings, words):
    with pytest.raises(BadField) as error:
        config.parse({"resources": {"deviceClassMappings": mappings}})
    assert words in str(error.value)


def test_which_names_count_as_gpus():
    assert all(map(is_gpu, ("amd.com/gpu", "gpu", "whole-gpus", IMPLICIT_PREFIX + GPUS)))
    assert not any(map(is_gpu, ("gpu.memory", "volcano.sh/vgpu", "a.com/b-gpu", OWN_NAME)))
