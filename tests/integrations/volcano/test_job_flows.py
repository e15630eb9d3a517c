"""Which Jobs a JobFlow creates, what they depend on, and what its status says."""

import json

import msgspec
import pytest

from muster import keys
from muster.api.schema.ignored_fields import noting_reader
from muster.integrations.volcano.flows.job_flow import JobFlow
from muster.integrations.volcano.flows.job_template import JobTemplate, patched
from muster.integrations.volcano.flows.parent import Situation
from muster.integrations.volcano.job.job import Job
from tests.support.file_check import check_file
from tests.support.volcano import cron_job, job_flow, job_template, task, vcjob

DIAMOND = {"d": "bc", "c": "a", "b": "a", "a": ""}


def read(kind, body):
    meta = body["metadata"] | {"uid": f"uid-{body['metadata']['name']}", "namespace": "lab"}
    return noting_reader(kind)(msgspec.json.encode(body | {"metadata": meta}))


class Run:
    """Carries out a flow's plans."""

    def __init__(self, steps, templates="abcd", **spec):
        self.flow, self.jobs = read(JobFlow, job_flow("f", steps, **spec)), {}
        self.templates = {name: read(JobTemplate, job_template(name)) for name in templates}

    def settle(self, **phases):
        for step, phase in phases.items():
            if phase is None:
                del self.jobs[f"f-{step}"]
            else:
                self.jobs[f"f-{step}"].status.state.phase = phase
        while (plan := self.flow.plan(Situation(self.jobs, self.templates.get, 0))).create:
            self.jobs[plan.create["metadata"]["name"]] = read(Job, plan.create)
        self.flow.status, self.plan = plan.status, plan
        return msgspec.structs.astuple(plan.status.state)

    def after(self):
        return {name: j.metadata.annotations.get(keys.AFTER_OK) for name, j in self.jobs.items()}


def test_every_step_is_created_at_once_and_only_once():
    run = Run(DIAMOND, jobRetainPolicy="delete")
    assert run.settle() == ("Pending", "", "")
    assert run.after() == {
        "f-a": None,
        "f-b": "f-a=uid-f-a",
        "f-c": "f-a=uid-f-a",
        "f-d": "f-b=uid-f-b,f-c=uid-f-c",
    }
    assert run.settle(a="Completed", b="Running")[0] == "Running"
    assert [job.metadata.name for job in run.plan.release] == ["f-a"]
    assert run.settle(a=None)[0] == "Running"
    status = run.flow.status
    assert (status.completed_jobs, status.running_jobs) == (("f-a",), ("f-b",))
    assert (status.pending_jobs, run.plan.delete) == (("f-c", "f-d"), [])

    assert run.settle(b="Completed", c="Completed", d="Completed")[0] == "Succeed"
    assert len(run.plan.delete) == 3
    assert run.settle(b=None, c=None, d=None)[0] == "Succeed"
    assert not run.jobs


def test_a_missing_template_holds_up_only_what_depends_on_it():
    run = Run(DIAMOND, templates="acd")
    _, reason, message = run.settle()
    assert (reason, run.jobs.keys()) == ("TemplateNotFound", {"f-a", "f-c"})
    assert "no JobTemplate 'b'" in message
    run.settle(a="Completed")
    run.settle(a=None)

    run.templates["b"] = run.templates["c"]

    assert run.settle() == ("Running", "", "")
    assert run.after()["f-b"] is None
    assert "f-d" in run.jobs


@pytest.mark.parametrize(("phase", "shown"), [("Failed", "Failed"), (None, "Terminated")])
def test_a_flow_names_the_step_that_failed_first(phase, shown):
    run = Run(DIAMOND, jobRetainPolicy="delete")
    run.settle()
    failed = ("Failed", "StepFailed", f"f-c is {shown}")
    assert run.settle(a="Completed", c=phase) == failed
    assert run.settle(d="Failed") == failed
    assert (run.plan.delete, "f-c" in run.jobs) == ([], bool(phase))


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ({"a": "c", "b": "a", "c": "b", "d": ""}, "cycle: a waits for c waits for b waits for a"),
        ({"a": "a"}, "cycle: a waits for a"),
        ({"a": "", "b": "x"}, "'b' depends on 'x', which is not in spec.flows"),
        ({}, "spec.flows is empty"),
    ],
)
def test_a_flow_that_could_not_end_starts_nothing(steps, words):
    run = Run(steps)
    phase, reason, message = run.settle()
    assert (phase, reason, run.jobs) == ("Pending", "Invalid", {})
    assert words in message


def named(*names, **fields):
    return [{"name": name, **fields} for name in names]


@pytest.mark.parametrize(
    ("old", "patch", "new"),
    [
        ({"queue": "a", "maxRetry": 1}, {"queue": "b"}, {"queue": "b", "maxRetry": 1}),
        ({"args": ["a", "b"]}, {"args": ["c"]}, {"args": ["c"]}),
        ({"affinity": {"a": 1}}, {"affinity": {"b": 2}}, {"affinity": {"b": 2}}),
        (
            {"containers": named("a", "b", x=1)},
            {"containers": named("b", "c", y=2)},
            {"containers": named("a", x=1) + named("b", x=1, y=2) + named("c", y=2)},
        ),
        ({"env": named("a", valueFrom={})}, *[{"env": named("a", value="1")}] * 2),
        ({"tasks": named("a")}, {"tasks": [{"replicas": 2}]}, {"tasks": named("a", replicas=2)}),
        ({"tasks": named("a")}, {"tasks": [7]}, {"tasks": [7]}),
    ],
)
def test_a_patch(old, patch, new):
    assert patched(old, patch) == new


def with_step(**fields):
    return job_flow("f", {}, flows=[{"name": "a", **fields}])


@pytest.mark.parametrize(
    ("body", "severity", "words"),
    [
        (cron_job("c", "daily"), "error", "spec.schedule is 'daily'"),
        (cron_job("c" * 50), "error", "over 63 characters"),
        (cron_job("c", job=vcjob("c", minAvailible=1)), "warning", "spec.minAvailible"),
        (job_template("b", tasks=[task(replicas="two")]), "error", "spec.tasks[0].replicas"),
        (job_flow("f", {"a": "a"}), "error", "cycle"),
        (with_step(dependsOn={"probe": {}}), "warning", "spec.flows[0].dependsOn.probe"),
        (with_step(patch={"jobSpec": {"minAvailable": 2}}), "error", "the step 'a': spec: minAv"),
    ],
)
def test_muster_check_reads_them_as_the_controller_does(body, severity, words):
    text = "\n---\n".join(map(json.dumps, (job_template("a"), body)))
    (finding,), _ = check_file(text.encode(), "flow.yaml")
    assert (finding.severity, finding.line) == (severity, 3)
    assert words in finding.message
