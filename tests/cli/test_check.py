"""`muster check FILE...`, which needs no cluster."""

import codecs
import copy
import json
import subprocess

import pytest
import yaml

from muster.api.kueue.check_reader import PROVISIONING
from muster.api.schema import cel, crd
from muster.integrations.registry import DEFINED_KINDS
from tests.cli.shell import ROOT, environment
from tests.support import dependents, manifests
from tests.support.claims import claim_template, claiming, device_class
from tests.support.file_check import check_file
from tests.support.flawed import FLAWED
from tests.support.manifests import KUEUE, QUEUE, cluster_queue, job, kueue, manifest
from tests.support.pods import member, pod
from tests.support.process import MUSTER
from tests.support.scheduler_groups import pod_group
from tests.support.serving import deployment, stateful_set
from tests.support.training import pytorch_job
from tests.support.volcano import command, task, vcjob

CONFIGURATION = {"apiVersion": f"config.{KUEUE}/v1beta2", "kind": "Configuration"}
TWO = f"""\
# a comment
apiVersion: {KUEUE}/v1beta1
kind: ClusterQueue
metadata:
  name: team
spec:
  cohorts: all
  queueingStrategy: FIFO
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    {QUEUE}: team
    {KUEUE}/max-exec-time-seconds: 1h
  annotations:
    {KUEUE}/podset-preferred-topology: rack
"""


def found(*bodies):
    findings, _ = check_file(yaml.safe_dump_all(bodies).encode(), "a.yaml")
    return findings


def places(data):
    return [(each.line, each.severity) for each in check_file(data, "a.yaml")[0]]


def muster(folder, *words, feed=""):
    return subprocess.run(
        [*MUSTER, "check", *words],
        input=feed,
        capture_output=True,
        text=True,
        cwd=folder,
        env=environment(folder),
    )


@pytest.mark.parametrize(
    "data",
    [TWO.encode(), codecs.BOM_UTF8 + TWO.encode(), TWO.replace("\n", "\r\n").encode("utf-16")],
    ids=["plain", "marked", "powershell"],
)
def test_each_finding_has_the_line_of_its_field(data):
    assert places(data) == [(7, "warning"), (8, "error"), (16, "error"), (18, "warning")]


@pytest.mark.parametrize("indent", [2, "\t"])
def test_lines_are_known_in_json_and_in_lists(indent):
    listed = {"kind": "List", "items": [manifests.flavor(), cluster_queue(cohorts="all")]}
    text = json.dumps(manifests.flavor(), indent=indent) + "\n" + json.dumps(listed, indent=indent)
    ((line, _),) = places(text.encode())
    assert '"cohorts"' in text.splitlines()[line - 1]


@pytest.mark.parametrize("says", FLAWED)
def test_what_the_crds_refuse_is_an_error(says):
    assert any(says in each.message and each.severity == "error" for each in found(FLAWED[says]))


def test_every_rule_is_within_the_cel_that_is_run_offline():
    def rules(schema):
        if isinstance(schema, dict):
            yield from (each["rule"] for each in schema.get("x-kubernetes-validations", ()))
        if isinstance(schema, dict | list):
            for inner in schema.values() if isinstance(schema, dict) else schema:
                yield from rules(inner)

    every = {rule for kind in DEFINED_KINDS for rule in rules(crd.definition(kind))}
    assert len(every) > 30
    assert all(cel._compiled(rule) for rule in every if "oldSelf" not in rule)


def test_a_template_that_is_missing_and_a_class_that_is_not_mapped_are_named():
    def said(*bodies):
        return [each.message for each in found(job("a", pod=claiming("gpus")), *bodies)]

    (missing,) = said(claim_template("gpu"))
    assert "ResourceClaimTemplate gpus is not in these files; did you mean" in missing
    (unmapped,) = said(claim_template("gpus"), CONFIGURATION)
    assert "DeviceClass gpu.example.com is not in resources.deviceClassMappings" in unmapped
    extended = device_class(extendedResourceName="example.com/gpu")
    assert said(claim_template("gpus"), CONFIGURATION, extended) == []


def unlabelled(requests):
    labels = {f"{KUEUE}/max-exec-time-seconds": "1h"}
    return manifest("v1", "Pod", "a", labels=labels, **manifests.template(requests=requests))


def cron_job(inner, **labels):
    template = {"metadata": inner["metadata"], "spec": inner["spec"]}
    return manifest("batch/v1", "CronJob", "nightly", labels=labels, spec={"jobTemplate": template})


@pytest.mark.parametrize(
    ("body", "severity", "says", "field"),
    [
        (vcjob("a", plugins={"hcclrank": []}), "error", "hcclrank", "spec.plugins"),
        (vcjob("a", task(dependsOn={"name": ["x"]})), "error", "no task", "dependsOn"),
        (vcjob("a", task(topologyPolicy="x")), "warning", "not act", "tasks[0].topologyPolicy"),
        (kueue("AdmissionCheck", "a", controllerName=PROVISIONING), "error", "must name", ""),
        (job("a", cpu="lots"), "error", "write a quantity", "requests.cpu"),
        (job("a", parallelism="2"), "error", "malformed", "spec.parallelism"),
        (job("a", None, annotations={QUEUE: "a"}), "warning", "to metadata.labels", QUEUE),
        (job("a", annotations={"muster/estimat": "1h"}), "warning", "did you mean", "estimat"),
        (job("a", annotations={"muster/autoscaled": "true"}), "warning", "on a Job", "autoscaled"),
        (cron_job(job("a", annotations={"muster/estimate": "x"})), "error", "'x'", "jobTemplate"),
        (cron_job(job("a", None), **{QUEUE: "a"}), "warning", "spec.jobTemplate", QUEUE),
        (pytorch_job() | {"spec": None}, "error", "spec is missing", ""),
        (pytorch_job() | {"kind": "PytorchJob"}, "error", "write PyTorchJob", "kind"),
        (command("Explode", "a"), "error", "write one of", "action"),
        (pod_group("a", minMembers=2), "warning", "not act", "minMembers"),
        (member("a", 0, 2), "warning", "only 1 of the 2 pods", "total-count"),
        (unlabelled({manifests.GPU: 1}), "error", "'1h'", "max-exec"),
        (unlabelled({"cpu": 1}), "warning", "names no queue", "max-exec"),
        (member("a", 0, "x"), "error", "whole number", ""),
        (pod("a", annotations={f"{KUEUE}/pod-grup": "a"}), "warning", "not act", "pod-grup"),
        (kueue("LocalQueue", "a"), "error", "clusterQueue is missing", ""),
        (CONFIGURATION | {"waitForPodsReady": {"timeout": "x"}}, "error", "'x'", "timeout"),
        (CONFIGURATION | {"health": {}}, "warning", "not act", "health"),
        (kueue("MultiKueueConfig", "all"), "error", "does not serve", "kind"),
        (pytorch_job() | {"apiVersion": "kubeflow.org/v2"}, "error", "org/v1", "apiVersion"),
        (manifest("apps/v1", "DaemonSet", "a", labels={QUEUE: "a"}), "error", "no Daemon", QUEUE),
        (deployment("a", queue=None, priority="high"), "warning", "names no queue", "priority"),
        (manifest("v1", "Pod", "a", labels={f"{KUEUE}/queuename": "q"}), "warning", "you mean", ""),
        (manifest("v1", "Pod", "a", annotations={QUEUE: "q"}), "warning", "metadata.labels", ""),
        (stateful_set("a", 10**6), "error", "replicas", ""),
        (manifests.flavor("Big"), "error", "lower-case", "metadata.name"),
        ({"kind": "Job"}, "error", "no apiVersion", ""),
        ({"replicaCount": 2}, "warning", "no Kubernetes object", ""),
    ],
)
def test_what_the_controller_would_say(body, severity, says, field):
    (finding,) = found(body)
    assert (finding.severity, says in finding.message) == (severity, True)
    assert field in (finding.field or "")


@pytest.mark.parametrize("body", dependents.FOUND, ids=dependents.title)
def test_what_would_stop_a_take_over_is_an_error_in_a_file(body):
    errors = [each for each in found(body) if each.severity == "error"]
    assert {each.object for each in errors} == {dependents.title(body)}
    assert all(each.field for each in errors)


def test_what_muster_runs_or_has_no_part_in_is_no_error():
    assert [each for each in found(*dependents.SPARED) if each.severity == "error"] == []


def test_an_annotation_that_several_kinds_read_is_known_on_each():
    body = pytorch_job()
    body["metadata"]["annotations"] = {"muster/port": "29500"}
    assert found(body) == []


def test_what_a_file_only_names_is_taken_to_exist():
    classes = {"priorityClassName": "high", "runtimeClassName": "nvidia"}
    named = job("a", priority="urgent", pod=classes), manifests.volcano_queue("a", parent="b")
    assert found(cluster_queue(), *named) == []


def test_the_queues_in_one_file_are_read_together():
    cohorts = kueue("Cohort", "a", parentName="b"), kueue("Cohort", "b", parentName="a")
    (finding,) = found(*cohorts, cluster_queue(cohortName="a"))
    assert "cycle" in finding.message


def test_no_value_in_any_field_makes_it_crash():
    def holders(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from holders(value[key])

    severities = set()
    for body in copy.deepcopy(
        [
            cluster_queue(),
            member("a", 0, 1),
            job("a"),
            cron_job(job("a")),
            vcjob("a"),
            pytorch_job(roles={"Worker": 1}),
        ]
    ):
        for holder, key in list(holders(body)):
            sound = holder[key]
            for holder[key] in (None, "", -1, [None], {"a": 1}):
                findings, _ = check_file(json.dumps(body).encode(), "a.json")
                severities |= {each.severity for each in findings}
            holder[key] = sound
    assert severities == {"error", "warning"}


def test_a_folder_is_checked_whole_though_a_file_in_it_is_broken(tmp_path):
    for name, text in {"a.yaml": "a: [", "deep/b.YML": TWO, ".ci/c.yaml": "[", "d.md": "["}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    result = muster(tmp_path, ".", "absent.yaml", "-", "-o", "json")
    report = json.loads(result.stdout)
    assert result.returncode == 1
    assert (report["objects"], report["errors"], report["warnings"]) == (2, 5, 2)
    files = list(dict.fromkeys(each["file"] for each in report["items"]))
    assert files == ["a.yaml", "deep/b.YML", "absent.yaml", "standard input"]


def test_warnings_fail_only_a_strict_check(tmp_path):
    feed = json.dumps(cluster_queue(cohorts="all"))
    lenient = muster(tmp_path, str(ROOT / "examples"), "-", feed=feed)
    assert lenient.stdout == (
        "standard input:1: warning: ClusterQueue team: muster does not act on spec.cohorts;"
        " check the spelling, or remove it\n"
    )
    assert (lenient.returncode, muster(tmp_path, "--strict", "-", feed=feed).returncode) == (0, 1)


@pytest.mark.parametrize("containers", [{"name": "main"}, [None], 1.5])
def test_malformed_containers_are_an_error_even_if_a_plugin_would_add_to_them(containers):
    body = vcjob("train", task(), plugins={"svc": []})
    body["spec"]["tasks"][0]["template"]["spec"]["containers"] = containers
    (finding,) = found(body)
    assert (finding.severity, "malformed" in finding.message) == ("error", True)


def test_a_kind_that_muster_does_not_know_is_counted_apart():
    text = "apiVersion: {}\nkind: {}\nmetadata: {{name: a}}\n---\n"
    both = text.format("example.org/v1", "NoSuchJob") + text.format(
        "kueue.x-k8s.io/v1beta2", "ResourceFlavor"
    )
    assert check_file(both.encode(), "a.yaml") == ([], [False, True])
