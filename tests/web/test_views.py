import pytest

from muster.api.k8s.devices import ResourceClaim, ResourceSlice
from muster.api.k8s.node import Node
from muster.api.kueue.queues import ClusterQueue, LocalQueue
from muster.api.kueue.workload import Workload
from muster.integrations.registry import JOB_KINDS
from muster.integrations.volcano.queue import Queue
from muster.view import job_detail, preemptions, search, timeline
from muster.view.devices import claimed_gpus, nodes_of_gpus
from muster.view.gpu_hours import Interval, hourly
from muster.view.jobs import State
from muster.view.logs import LONGEST_LINE, log_lines
from muster.view.nodes import Capacity, GpuUser, Size, capacity_of, usage_of, view_nodes
from muster.view.search import Order, Search, find
from muster.view.usage import Gauge, view_usage
from muster.view.visibility import KINDS, Visibility, notices
from muster.web.queries import read_query
from tests.support import claims, manifests
from tests.support.manifests import GPU
from tests.web.objects import (
    HOUR,
    NOW,
    entry,
    job,
    make,
    pod,
    preempted,
    stamp,
    status_using,
)


@pytest.mark.parametrize(
    ("start", "end", "last_hours", "total"),
    [
        (-1.5, None, (0, 1, 2), 3),
        (-2.25, -2, (0.5, 0, 0), 0.5),
        (-100, None, (2, 2, 2), 48),
        (-100, -23, (0, 0, 0), 2),
        (-100, -24.5, (0, 0, 0), 0),
        (0.5, None, (0, 0, 0), 0),  # the cluster's clock is ahead
        (-1, 5, (0, 0, 2), 2),
    ],
)
def test_gpu_hours_cover_the_last_day(start, end, last_hours, total):
    hours = hourly([Interval(NOW + start * HOUR, end and NOW + end * HOUR, 2)], NOW)
    assert (hours[-3:], sum(hours)) == (last_hours, total)


@pytest.mark.parametrize(
    ("options", "queue"),
    [
        ({}, "vision"),
        ({"queue": "typo"}, "typo"),
        ({"queue": "since-deleted", "admitted": NOW}, "vision"),
        ({"queue": "volcano:batch"}, "volcano:batch"),
        ({"queue": "(default)"}, "volcano:default"),
    ],
)
def test_who_pays_for_a_job(options, queue):
    assert entry("j", **options).row.charged_to == queue


JOBS = [
    entry("bert", age=3, gpus=2, admitted=NOW),
    entry("vit-small", age=2, gpus=1),
    entry("vit-large", age=1, gpus=8, queue="other"),
]


@pytest.mark.parametrize(
    ("asked", "names"),
    [
        (Search(), "vit-large vit-small bert"),
        (Search(reverse=True), "bert vit-small vit-large"),
        (Search(order=Order.NAME), "bert vit-large vit-small"),
        (Search(order=Order.GPUS), "vit-large bert vit-small"),
        (Search(q=" VIT  quota vision"), "vit-small"),
        (Search(q="lab/bert node-1"), "bert"),
        (Search(q=".*"), ""),
        (Search(state=State.RUNNING), "bert"),
        (Search(queue="vision"), "vit-small bert"),
        (Search(node="node-1"), "bert"),
        (Search(node="node"), ""),
    ],
)
def test_searching(asked, names):
    assert [row.handle for row in find(JOBS, asked).rows] == names.split()


def test_a_page_past_the_end_is_the_last_and_counts_ignore_the_chosen_state(monkeypatch):
    monkeypatch.setattr(search, "PAGE_SIZE", 1)
    found = find(JOBS, Search(state=State.WAITING, page=9))
    assert (found.page, found.pages, found.first, found.matches, found.total) == (2, 2, 2, 2, 3)
    assert (found.rows[0].handle, found.states[State.RUNNING]) == ("vit-small", 1)


@pytest.mark.parametrize(("cohort", "used", "borrowed"), [("lab", 6, 2), ("lab", 3, 0), ("", 6, 0)])
def test_only_a_queue_in_a_cohort_borrows(cohort, used, borrowed):
    groups = [manifests.group(any={"cpu": 1, GPU: 4})]
    manifest = manifests.cluster_queue("vision", resourceGroups=groups, cohortName=cohort)
    queue = make(ClusterQueue, manifest, status=status_using(used))
    (use,) = view_usage([queue], [], [], [entry("j", gpus=2, admitted=NOW - HOUR), *JOBS], NOW)
    assert use.gauges == (Gauge("any", GPU, used, 4, borrowed), Gauge("any", "cpu", 0, 1))
    assert sum(use.gpu_hours) == 2


def test_a_hidden_cluster_queue_is_summed_from_its_local_queues():
    entrances = [
        make(LocalQueue, manifests.local_queue(name, "vision"), status=status_using(2))
        for name in "ab"
    ]
    (use,) = view_usage([], entrances, [], [], NOW)
    assert (use.name, use.whole, use.gauges) == ("vision", False, (Gauge("any", GPU, 4, None),))


def test_volcanos_standing_queues_are_shown_only_if_used():
    def queue(name, **spec):
        return make(Queue, manifests.volcano_queue(name, **spec), status={"allocated": {GPU: 3}})

    idle = [make(Queue, manifests.volcano_queue(name)) for name in ("root", "default")]
    assert view_usage([], [], idle, [], NOW) == []
    busy = [queue("root"), queue("default"), queue("team", parent="org", deserved={GPU: 1})]
    assert [(use.name, use.cohort, *use.gauges) for use in view_usage([], [], busy, [], NOW)] == [
        ("volcano:team", "volcano:org", Gauge("", GPU, 3, 1, 2)),
        ("volcano:default", None, Gauge("", GPU, 3, None)),
    ]


def test_a_node_shows_its_jobs_and_the_pods_of_nobody():
    nodes = [
        make(Node, manifests.node("node-10", unschedulable=True)),
        make(
            Node,
            manifests.node("node-9"),
            status={"conditions": [{"type": "Ready", "status": "Unknown"}]},
        ),
        make(Node, manifests.node("node-1", {GPU: 8})),
    ]
    pods = [pod("bert", gpus=2), pod("bert"), pod("bert", phase="Failed"), pod("notebook")]
    views = view_nodes(nodes, filter(None, map(usage_of, pods)), {"bert": JOBS[0]})
    assert [(view.name, view.health) for view in views] == [
        ("node-1", "Ready"),
        ("node-9", "NotReady"),
        ("node-10", "Cordoned"),
    ]
    assert views[0].requested == Size(gpus=4, cpu=3)
    assert views[0].tenants == [
        GpuUser("bert", "bert", "vision", 3, JOBS[0].ref),
        GpuUser(None, "pod lab/notebook-pod", None, 1),
    ]


def test_a_node_shows_the_gpus_of_its_slices_and_who_has_claimed_them():
    devices = [{}, {}, claims.device(type="gpu"), claims.device(type="mig")]
    slices = [claims.resource_slice("node-1", devices), claims.resource_slice("node-1", 9, "nic")]
    results = [{"driver": claims.GPUS, "pool": "node-1", "device": f"device-{n}"} for n in (0, 2)]
    status = {
        "allocation": {"devices": {"results": results}},
        "reservedFor": [{"name": "bert-pod"}],
    }
    claim = make(ResourceClaim, metadata={"namespace": "lab"}, status=status)
    claimed = claimed_gpus(nodes_of_gpus(make(ResourceSlice, each) for each in slices), [claim])
    nodes, usages = [make(Node, manifests.node("node-1"))], [usage_of(pod("bert", gpus=0))]
    (view,) = view_nodes(nodes, usages, {"bert": JOBS[0]}, claimed)
    assert (view.allocatable.gpus, view.requested.gpus, view.tenants[0].uid) == (3, 2, "bert")


def test_gpus_that_take_no_work_are_not_capacity():
    down = {"allocatable": {GPU: 8}, "conditions": [{"type": "Ready", "status": "Unknown"}]}
    nodes = [
        make(Node, manifests.node("up", {GPU: 8})),
        make(Node, manifests.node("cordoned", {GPU: 8}, unschedulable=True)),
        make(Node, manifests.node("down"), status=down),
    ]
    usages = [usage_of(pod("j", node.metadata.name, gpus=3)) for node in nodes]
    assert capacity_of(view_nodes(nodes, usages, {})) == Capacity(6, free=5, cordoned=5, down=8)


def test_the_timeline_keeps_the_largest_running_and_the_soonest_planned(monkeypatch):
    monkeypatch.setattr(timeline, "MOST_BARS", 1)
    view = timeline.view_timeline(
        [
            entry("small", admitted=NOW),
            entry("large", admitted=NOW - 5, gpus=8),
            entry("ended", admitted=NOW - 5, ended=NOW, gpus=9),
            entry("later", notes={"expectedStart": stamp(NOW + 99)}),
            entry("soon", limit=60, notes={"expectedStart": stamp(NOW + 9), "reserved": True}),
            entry("unknown"),
        ]
    )
    assert [(bar.name, bar.start, bar.end, bar.planned, bar.reserved) for bar in view.bars] == [
        ("large", NOW - 5, None, False, False),
        ("soon", NOW + 9, NOW + 69, True, True),
    ]
    assert (view.left_out, view.unplanned) == (2, 1)


VICTIMS = [
    entry(
        "twice",
        notes={"attempts": [preempted(NOW - HOUR), preempted(NOW - 5, "other") | {"number": 2}]},
    ),
    entry("once", notes={"attempts": [preempted(NOW - 60)]}),
    *JOBS,
]


def test_preemptions_are_found_from_either_side(monkeypatch):
    def told(view):
        return [(each.victim.name, each.by.job) for each in view.latest], view.left_out

    monkeypatch.setattr(preemptions, "MOST_SHOWN", 2)
    everyones = preemptions.view_preemptions(VICTIMS, NOW)
    assert told(everyones) == ([("twice", "other"), ("once", "urgent")], 1)
    caused = preemptions.caused_by("urgent", VICTIMS, NOW)
    assert told(caused) == ([("once", "urgent"), ("twice", "urgent")], 0)


@pytest.mark.parametrize(
    "asked", [Search(preempted=True), Search(q="preempt"), Search(node="node-7")]
)
def test_a_search_finds_what_happened_in_earlier_attempts(asked):
    assert [row.handle for row in find(VICTIMS, asked).rows] == ["once", "twice"]


def test_gpu_hours_count_every_attempt():
    queue = make(ClusterQueue, manifests.cluster_queue("vision"))
    assert sum(view_usage([queue], [], [], VICTIMS, NOW)[0].gpu_hours) == pytest.approx(6, abs=0.02)


@pytest.mark.parametrize(
    ("given", "search", "ignored"),
    [
        ({"state": "Failed", "page": "2", "other": "x"}, Search(state=State.FAILED, page=2), ()),
        ({"state": "Nope", "q": "a", "page": "0"}, Search(q="a"), ("state", "page")),
        ({"reverse": "maybe", "order": ""}, Search(), ("reverse", "order")),
    ],
)
def test_a_bad_filter_is_left_out_and_named(given, search, ignored):
    assert read_query(given, Search) == (search, ignored)


def test_of_too_many_pods_the_failed_are_kept(monkeypatch):
    monkeypatch.setattr(job_detail, "MOST_PODS", 2)
    pods = [pod("j", name=phase, phase=phase) for phase in ("Succeeded", "Running", "Failed")]
    view = job_detail.view_job_detail(entry("j").row, *job("j")[:2], pods, None, None, NOW)
    assert ([each.name for each in view.pods], view.pods_left_out) == (["Failed", "Running"], 1)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (b"  <b>as it is</b>\t!", "  <b>as it is</b>\t!"),
        (b"\x1b[1;31mred\x1b[0m\x1b]0;title\x07", "red"),
        (b"10%\r50%\r100%\r", "100%"),
        (b"\xff\x00\xe2\x80\xae", "\ufffd" * 3),
        (b"", ""),
        pytest.param(b"x" * 10**5, "x" * LONGEST_LINE + "…", id="long"),
    ],
)
def test_log_lines(written, shown):
    lines = log_lines(b"2030-01-01T00:00:00Z %s\n" % written * 2)
    assert [line.text for line in lines] == [shown, shown]
    assert lines[0].key != lines[1].key


CONFINED = {kind: Visibility.NAMESPACE for kind in KINDS if kind.NAMESPACED}


@pytest.mark.parametrize(
    ("sights", "chosen", "told"),
    [
        ({}, False, []),
        (CONFINED, True, ["Only namespace lab is shown, as you chose"]),
        (CONFINED, False, ["Only namespace lab is shown: you may not"]),
        (
            {Workload: Visibility.NAMESPACE},
            False,
            ["You may list Workloads only in namespace lab."],
        ),
        ({Node: Visibility.FORBIDDEN}, False, ["You may not list Nodes, so"]),
        (
            dict.fromkeys(JOB_KINDS[:2], Visibility.FORBIDDEN) | {Queue: Visibility.ABSENT},
            False,
            ["list Jobs and Volcano's Jobs.", "no CRD for Volcano's Queues;"],
        ),
    ],
)
def test_what_is_hidden_is_told(sights, chosen, told):
    found = notices(dict.fromkeys(KINDS, Visibility.CLUSTER) | sights, "lab", chosen=chosen)
    for words, notice in zip(told, found, strict=True):
        assert words in notice
