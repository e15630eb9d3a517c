"""What is remembered of dry runs, and when the API server is asked again."""

import math

import msgspec
import pytest

from muster.api.k8s.pod import PodSpec, Template
from muster.api.kueue.workload import Workload
from muster.api.podspec.shape import PodShape, PodSize, shape_digest
from muster.controller.state.pod_shapes import KEEP_ORDER_FOR, PodShapes
from muster.controller.state.shape_answers import MAX_AGE, SETTLE, Doubt, Refused, ShapeAnswers
from muster.core.model.gang import QuotaUsage
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitCode, WaitReason
from tests.support import manifests

SHAPE = PodShape(PodSpec())
NO = WaitReason(WaitCode.REFUSED, "no")
NOW = -math.inf


def read(model, stored):
    return msgspec.json.decode(msgspec.json.encode(stored), type=model)


def digest(name="a", labels=None, spec=None, **container):
    template = manifests.template(**(spec or {}))
    template["spec"]["containers"][0] |= container
    template["metadata"] = {"labels": {"job-name": name, **(labels or {})}}
    return shape_digest(read(Template, template), [name])


def test_only_what_a_sweep_varies_is_left_out_of_the_digest():
    assert digest() == digest("b") == digest(command=["x"], args=["y"])
    assert digest(env=[{"name": "A", "value": "1"}]) == digest(env=[{"name": "A", "value": "2"}])
    for on_host in (False, True):
        ports = ([{"containerPort": number}] for number in (1, 2))
        assert len({digest(spec={"hostNetwork": on_host}, ports=p) for p in ports}) == 1 + on_host
    others = [digest(image="x"), digest(labels={"mesh": "on"}), digest(env=[{"name": "A"}])]
    assert len({digest(), *others}) == 4
    spread = {"topologySpreadConstraints": [{"topologyKey": "z", "matchLabelKeys": ["job-name"]}]}
    assert digest("a", spec=spread) != digest("b", spec=spread)


def answers_for(*uids):
    answers = ShapeAnswers()
    for uid in uids:
        answers.add(uid)
    return answers


def test_a_refusal_of_one_job_holds_up_no_other_of_its_shape():
    answers = answers_for("bad", "good")
    answers.record("bad", Refused(NO), 0)
    assert answers.next_question() == (NOW, "good")
    assert answers.record("good", SHAPE, 0) == ["good"]
    assert (answers.expected("bad").reason, answers.expected("good").reason) == (NO, None)

    pauses, now = [], 0
    while now < MAX_AGE - 60:
        due, uid = answers.next_question()
        assert not answers.record(uid, Refused(WaitReason(NO.code, str(due))), due)
        pauses, now = [*pauses, due - now], due
    assert (pauses[:3], max(pauses)) == ([0.25, 0.25, 0.5], 60)


def test_a_refusal_that_has_changed_for_good_is_told():
    answers, other = answers_for("a"), WaitReason(NO.code, "other")
    quota, told = WaitReason(WaitCode.RESOURCE_QUOTA, "full"), []
    for now, reason in enumerate([NO, other, other, quota]):
        answers.record("a", Refused(reason), now)
        told.append(answers.expected("a").reason)
    assert told == [NO, NO, other, quota]


def test_an_edit_is_asked_about_at_once_and_again_when_the_api_server_has_seen_it():
    answers = answers_for("a")
    answers.record("a", SHAPE, 0)
    assert answers.next_question() == (MAX_AGE, "a")
    answers.invalidate(10)
    assert (answers.next_question(), answers.expected("a").reason) == ((NOW, "a"), None)
    answers.record("a", SHAPE, 10.1)
    assert answers.next_question() == (10 + SETTLE, "a")


@pytest.mark.parametrize("doubt", Doubt)
def test_a_doubtful_refusal_counts_once_a_real_pod_is_refused(doubt):
    answers = answers_for("a")
    answers.record("a", Refused(NO, doubt), 0)
    pod = answers.expected("a")
    assert (pod.reason, pod.provisional, pod.may_be_refused) == (
        None,
        True,
        doubt is Doubt.IDENTITY,
    )
    answers.confirm_refusal("a", 1)
    answers.record("a", Refused(NO, doubt), 2)
    assert answers.expected("a").reason == NO


class Harness:
    def __init__(self):
        self.now, self.due = 0, []
        self.shapes = PodShapes(lambda: self.now)
        self.shapes.on_due = self.due.append

    def submit(self, name, cpu, **meta):
        body = manifests.workload(name, cpu=cpu)
        body["metadata"] |= {"uid": name, "namespace": "lab", **meta}
        self.shapes.track(workload := read(Workload, body), None)
        return workload

    def pod(self, workload):
        self.shapes.sync()
        return self.shapes.expected(workload)["main"]


@pytest.mark.parametrize("is_answered", [True, False])
def test_a_job_of_a_known_shape_briefly_waits_for_an_earlier_one_of_a_new_shape(is_answered):
    state = Harness()
    state.submit("first", cpu=1)
    state.shapes.record(state.due.pop(), "first", SHAPE, 0)
    state.submit("new", cpu=2)
    later = state.submit("later", cpu=1)
    assert state.pod(later).reason.code is WaitCode.DRY_RUN
    assert state.shapes.due_at() == KEEP_ORDER_FOR
    if is_answered:
        state.shapes.record(state.due.pop(), "new", SHAPE, 0)
    else:
        state.now = KEEP_ORDER_FOR
    assert state.pod(later).reason is None


@pytest.mark.parametrize(("edits", "is_kept"), [(0, True), (1, False)])
def test_a_correction_outlasts_an_eviction_and_a_restart_but_not_an_edit(edits, is_kept):
    usage = QuotaUsage(Resources(cpu=9), frozenset([("Terminating", "")]))
    size, shape = PodSize(Resources(cpu=9), usage), PodShape(PodSpec(node_selector={"zone": "b"}))
    state = Harness()
    workload = state.submit("a", cpu=1)
    state.shapes.record(state.due.pop(), "a", SHAPE, 0)
    state.shapes.correct("a", "main", shape, size, lasting=True)
    stored = {"annotations": {"muster/real-pods": state.shapes.annotation(workload)}}

    for each in (state, Harness()):
        pod = each.pod(each.submit("a", cpu=1, generation=edits, **stored))
        assert ((pod.shape, pod.size) == (shape, size)) is is_kept
