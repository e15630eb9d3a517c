"""What the ProvisioningRequest check does next, case by case."""

import json
import re

import msgspec
import pytest
from msgspec.structs import replace

from muster.api.autoscalers.provisioning_request import CLASS_NAME, ProvisioningRequest
from muster.api.k8s.meta import moment, reader
from muster.api.kueue.admission_checks import AdmissionCheck
from muster.api.kueue.provisioning_config import SUBDOMAIN, ProvisioningRequestConfig
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.core.model.admission import Assignment
from muster.core.model.checks import CONSUMES, CheckState
from muster.core.model.constraints import Toleration
from muster.core.model.resources import Resources
from muster.integrations.provisioning.check import Inactive, config_of
from muster.integrations.provisioning.next_action import (
    PATIENCE,
    Create,
    Delete,
    Observed,
    after_refusal,
    next_action,
)
from muster.integrations.provisioning.request import workload_uid
from muster.integrations.provisioning.templates import Pods
from tests.support import manifests
from tests.support.manifests import GPU
from tests.support.provisioning import ATOMIC, provisioning_check

NOW = 1_900_000_000
PENDING, READY, RETRY, REJECTED = CheckState
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def read(kind, body):
    found = reader(kind)(json.dumps(body).encode())
    assert not found.unreadable
    return found


def true(kind, message="", status="True"):
    at = moment(NOW).isoformat()
    return {"type": kind, "status": status, "message": message, "lastTransitionTime": at}


def pod_set(name="main", requests=None, count=2, image="a", **spec):
    container = {"name": "c", "image": image, "resources": {"requests": requests or {GPU: "1"}}}
    return {"name": name, "count": count, "template": {"spec": {"containers": [container], **spec}}}


def observe(
    *pod_sets, name="train", state="Pending", retries=0, admitted=False, evictions=0, **config
):
    body = manifests.workload(name, podSets=pod_sets or [pod_set()])
    body["metadata"] |= {"namespace": "ns", "uid": "w"}
    entry = {"name": "nodes", "state": state, "message": "", "retryCount": retries}
    entry["lastTransitionTime"] = moment(NOW).isoformat()
    if state == "Ready":
        entry["podSetUpdates"] = [{"name": "main", "annotations": {CONSUMES: "train-nodes-1"}}]
    body["status"] = {
        "admission": {"clusterQueue": "team"},
        "conditions": [true("QuotaReserved"), true("Admitted", status=str(admitted))],
        "admissionChecks": [entry],
        "schedulingStats": {
            "evictions": [{"reason": "", "underlyingCause": "", "count": evictions}]
        },
    }
    workload, roles = read(Workload, body), []
    for each in workload.spec.pod_sets:
        spec, flavor = each.template.pod_spec(), "b" if each.name == "other-flavor" else "a"
        role = replace(PodDefaults().read("ns", spec, {}), name=each.name)
        placed = ({"pool": flavor}, (Toleration("spot", None, "NoSchedule"),))
        assignment = Assignment(each.name, each.count, {GPU: flavor}, Resources(), *placed)
        roles.append(Pods(role, assignment, each.template, spec))
    config = read(ProvisioningRequestConfig, provisioning_check(**config)[0]).spec
    return Observed(workload, (), {"nodes": config}, roles)


def request_for(observed, *conditions, details=None, **metadata):
    body = next_action(observed).manifests.request
    status = {"conditions": conditions, "provisioningClassDetails": details}
    return read(
        ProvisioningRequest, body | {"metadata": body["metadata"] | metadata, "status": status}
    )


def answer(observed, request):
    action = next_action(replace(observed, requests=[request]))
    return action and action.entry


def test_the_request_has_the_pods_with_their_flavor_and_the_admins_parameters_win():
    observed = observe(retries=2, parameters={"a": "admin"})
    (template,), request = next_action(replace(observed, parameters={"a": "x", "b": "y"})).manifests

    assert request["metadata"]["name"] == "train-nodes-3"
    assert msgspec.json.decode(msgspec.json.encode(request["spec"])) == {
        "provisioningClassName": ATOMIC,
        "parameters": {"a": "admin", "b": "y"},
        "podSets": [{"podTemplateRef": {"name": "ppt-train-nodes-3-main"}, "count": 2}],
    }
    spec = template["template"]["spec"]
    assert (spec["nodeSelector"], spec["tolerations"][0]["key"]) == ({"pool": "a"}, "spot")
    assert spec["containers"][0]["resources"] == {"requests": {GPU: "1"}, "limits": {GPU: "1"}}


def test_a_template_has_what_decides_the_node_and_nothing_that_would_keep_the_pod_off_all():
    claims = [{"persistentVolumeClaim": {"claimName": name}} for name in ("data", "to-come")]
    spread = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    sidecar = {"restartPolicy": "Always", "resources": {"requests": {"cpu": "2"}}}
    observed = observe(
        pod_set(
            requests={"cpu": "1"},
            initContainers=[sidecar | {"ports": [{"containerPort": 1, "hostPort": 80}]}],
            volumes=[*claims, {"secret": {}}],
            topologySpreadConstraints=[spread],
            schedulingGates=[{"name": "gate"}],
            nodeName="n1",
        )
    )
    (template,), _ = next_action(replace(observed, future_claims={"to-come"})).manifests
    spec = template["template"]["spec"]

    (container,) = spec["containers"]
    assert (container["resources"]["requests"], container["ports"][0]["hostPort"]) == (
        {"cpu": "3"},
        80,
    )
    assert spec["volumes"] == [claims[0] | {"name": "volume-0"}]
    assert spec["topologySpreadConstraints"] == [spread]
    assert "n1" in str(spec["affinity"]["nodeAffinity"][REQUIRED])
    assert spec.keys().isdisjoint({"schedulingGates", "nodeName"})


@pytest.mark.parametrize(
    ("config", "counts"),
    [
        ({}, [2, 2, 2, 2, 2]),
        ({"managedResources": [GPU]}, [2, 2, 2, 2]),
        ({"podSetMergePolicy": "IdenticalPodTemplates"}, [4, 2, 2, 2]),
        ({"podSetMergePolicy": "IdenticalWorkloadSchedulingRequirements"}, [6, 2, 2]),
    ],
)
def test_which_roles_are_asked_for_and_merged_and_that_each_consumes(config, counts):
    alike = pod_set("a"), pod_set("b"), pod_set("c", image="b"), pod_set("other-flavor")
    observed = observe(*alike, pod_set("cpu", {"cpu": "1"}), pod_set("none", count=0), **config)
    request = request_for(observed, true("Provisioned"))

    assert [each.count for each in request.spec.pod_sets] == counts
    assert len(answer(observed, request).pod_set_updates) == sum(counts) / 2


def test_a_job_with_no_managed_resource_is_ready_at_once():
    assert next_action(observe(managedResources=["a/tpu"])).entry.state is READY


def test_a_claimed_device_is_a_managed_resource_by_the_name_of_its_quota():
    observed = observe(managedResources=["a/tpu"])
    (pods,) = observed.roles
    charge = replace(pods.role.device_charge, shared=Resources({"a/tpu": 1000}))
    claiming = pods._replace(role=replace(pods.role, device_charge=charge))
    assert isinstance(next_action(replace(observed, roles=[claiming])), Create)


@pytest.mark.parametrize(
    ("conditions", "retries", "state", "said", "pause"),
    [
        ([], 0, PENDING, f"serve the class {ATOMIC}", None),
        ([true("Accepted", "seen")], 0, PENDING, "is Accepted: seen", None),
        ([true("Accepted"), true("Provisioned", "ETA", "False")], 0, PENDING, "ETA", None),
        ([true("Provisioned", "here")], 0, READY, "here", None),
        ([true("Failed", "stockout")], 0, RETRY, "is Failed: stockout", 60),
        ([true("Failed")], 2, RETRY, "Failed", 200),
        ([true("Failed", "stockout")], 3, REJECTED, "stockout (no retry is left)", None),
        ([true("Provisioned"), true("BookingExpired", "late")], 1, RETRY, "late", 120),
        ([true("Provisioned"), true("BookingExpired")], 3, REJECTED, "no retry", None),
        ([true("Provisioned"), true("CapacityRevoked", "gone")], 0, REJECTED, "gone", None),
        ([true("Failed", "x" * 32768)], 0, RETRY, "...", 60),
    ],
)
def test_the_autoscalers_answers_before_admission(conditions, retries, state, said, pause):
    observed = observe(retries=retries, retryStrategy={"backoffMaxSeconds": 200})
    request = request_for(observed, *conditions)
    entry = answer(observed, request)

    assert (entry.state, entry.requeue_after_seconds) == (state, pause)
    assert said in entry.message
    observed.workload.status.admission_checks = (entry,)
    assert answer(observed, request) is None


def test_ready_pods_consume_the_request_and_select_by_its_details():
    selectors = [{"key": key, "valueFromProvisioningClassDetail": key.upper()} for key in "ab"]
    observed = observe(podSetUpdates={"nodeSelector": selectors})
    request = request_for(observed, true("Provisioned"), details={"A": "1"})
    (update,) = answer(observed, request).pod_set_updates
    assert update.annotations == {CONSUMES: "train-nodes-1", CLASS_NAME: ATOMIC}
    assert update.node_selector == {"a": "1"}


@pytest.mark.parametrize(
    ("kind", "state"), [("BookingExpired", None), ("Failed", None), ("CapacityRevoked", REJECTED)]
)
def test_only_revoked_capacity_stops_a_running_job_whatever_the_config_is_now(kind, state):
    request = request_for(observe(), true("Provisioned"), true(kind))
    entry = answer(observe(state="Ready", admitted=True, class_name="other"), request)
    assert (entry and entry.state) is state


@pytest.mark.parametrize(
    "now",
    [
        observe(evictions=1),
        observe(retries=1),
        observe(class_name="other"),
        observe(parameters={"a": "b"}),
        observe(pod_set(count=3)),
        observe(managedResources=["a/tpu"]),
        replace(observe(), configs={}),
        replace(observe(), configs={"nodes": Inactive("", "")}),
    ],
)
def test_a_request_that_is_out_of_date_is_not_believed_and_goes_before_the_next_comes(now):
    request = request_for(observe(), true("Provisioned"))
    assert next_action(replace(now, requests=[request])) == Delete(request)
    leaving = request_for(observe(), true("Provisioned"), deletionTimestamp=moment(NOW).isoformat())
    assert not isinstance(next_action(replace(now, requests=[leaving])), Create | Delete)


def test_an_answered_request_outlasts_an_edit_but_the_answer_does_not_outlast_the_request():
    ready = observe(state="Ready", class_name="other")
    assert answer(ready, request_for(observe(), true("Provisioned"))) is None
    assert (next_action(ready).entry.state, next_action(ready).entry.pod_set_updates) == (
        PENDING,
        (),
    )


def test_a_request_that_kueue_made_goes_on():
    request = request_for(observe(), true("Provisioned"), annotations={})
    assert answer(observe(evictions=5), request).state is READY


@pytest.mark.parametrize(
    ("metadata", "uid"),
    [
        ({}, "w"),
        ({"ownerReferences": []}, "w"),
        ({"labels": {}}, None),
        ({"ownerReferences": [], "annotations": {}}, None),
    ],
)
def test_a_request_is_ours_by_its_label_and_its_workload_even_if_orphaned(metadata, uid):
    assert workload_uid(request_for(observe(), **metadata)) == uid


@pytest.mark.parametrize("name", ["a" * 253, "a" * 246 + ".b", "a" * 242 + ".b"])
def test_names_stay_valid_and_distinct(name):
    tries = (observe(pod_set("A_1"), pod_set("A_2"), name=name, retries=n) for n in range(2))
    made = [next_action(each).manifests for each in tries]
    names = {each["metadata"]["name"] for m in made for each in (*m.templates, m.request)}
    assert len(names) == 6
    assert all(len(each) <= 253 and re.fullmatch(SUBDOMAIN, each) for each in names)


@pytest.mark.parametrize(
    ("observed", "complaint"),
    [
        (replace(observe(), parameters={"a": "x" * 256}), "provreq.kueue.x-k8s.io/a has 256"),
        (replace(observe(), parameters=dict.fromkeys(map(str, range(101)), "")), "have 101"),
        (observe(*(pod_set(f"r{n}") for n in range(33))), "podSetMergePolicy"),
    ],
)
def test_what_no_request_could_hold_is_rejected_with_the_remedy(observed, complaint):
    entry = next_action(observed).entry
    assert (entry.state, complaint in entry.message) == (REJECTED, True)


def test_a_job_whose_request_stays_refused_gives_its_quota_back_and_is_never_put_on_hold():
    observed = observe(retries=2**31 - 1)
    create = next_action(observed)
    early, late = (after_refusal(observed.workload, create, "no", NOW + n) for n in (1, PATIENCE))
    assert (early.entry.state, late.entry.state) == (PENDING, RETRY)
    assert late.entry.requeue_after_seconds == 1800


@pytest.mark.parametrize(
    ("edit", "exists", "served", "complaint"),
    [
        ({"kind": "ConfigMap"}, True, True, "must name a ProvisioningRequestConfig"),
        ({}, False, True, "nodes does not exist"),
        ({}, True, False, "install the cluster autoscaler's CRD"),
    ],
)
def test_why_a_check_is_inactive(edit, exists, served, complaint):
    config, check = provisioning_check()
    check["spec"]["parameters"] |= edit
    found = {"nodes": read(ProvisioningRequestConfig, config)} if exists else {}
    assert complaint in config_of(read(AdmissionCheck, check), found.get, served=served).message
