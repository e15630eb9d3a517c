"""What the leader keeps of logs, where a kubelet forgets each as early as it may."""

from asyncio import all_tasks, sleep

import pytest

from muster.api.logs import kept_log, retention
from muster.api.logs.container_log import KEPT_PER_RUN
from muster.controller.log_keeping import forwarder, keeper, reader, service
from muster.controller.state import discovery
from tests.faults.model.store import Refusal
from tests.logs.world import Sink, in_virtual_time
from tests.support import manifests, volcano

KINDS = pytest.mark.parametrize("kind", ["Job", "vcjob"])


def job(kind, program="endless", seconds=1, *, pods=2, name="train", restart="Never", **fields):
    container = manifests.container({"cpu": "100m"}, command=[program, str(seconds)])
    pod = {"containers": [container], "restartPolicy": restart}
    if kind == "Job":
        return manifests.job(name, pods=pods, pod=pod, **fields)
    tasks = [{"name": "worker", "replicas": pods, "template": {"spec": pod}}]
    return volcano.vcjob(name, *tasks, **fields)


async def running(world, made, seconds=10):
    await world.start()
    await world.kubectl.create(made)
    await sleep(seconds)


def assert_whole(world, logs, count):
    assert [(log.text, log.final, log.cut) for log in logs] == [
        (world.whole(log), True, False) for log in logs
    ]
    assert len({log.id for log in logs}) == len(logs) == count


@KINDS
@in_virtual_time
async def test_a_stopped_job_keeps_every_line_of_its_grace_period(world, kind):
    world.latency = 1.5  # most containers stop sooner than this
    await running(world, job(kind, pods=8))
    await world.hold("train", kind)
    await sleep(30)
    assert world.store.all("Pod") == []
    assert_whole(world, world.kept(), 8)
    assert {(log.attempt, log.stopped) for log in world.kept()} == {(1, True)}

    await world.kubectl.delete(kind, "train")
    await sleep(5)
    assert world.store.all("KeptLog") == []


@KINDS
@in_virtual_time
async def test_a_job_that_succeeds_is_not_read_and_writes_nothing(world, kind):
    await running(world, job(kind, "succeeds"), seconds=30)
    assert [pod["status"]["phase"] for pod in world.store.all("Pod")] == ["Succeeded"] * 2
    assert (world.log_writes, world.log_reads) == (0, [])


@in_virtual_time
async def test_a_job_may_ask_for_the_logs_of_its_success(world):
    await running(world, job("Job", "succeeds", annotations={"muster/keep-logs": "true"}))
    assert_whole(world, world.kept(), 2)


@KINDS
@in_virtual_time
async def test_a_crash_keeps_the_ranks_that_are_ended_for_it(world, kind):
    restarts = {"policies": [volcano.on("PodFailed", "AbortJob")]} if kind == "vcjob" else {}
    await running(world, job(kind, pods=4, **restarts))
    victim = world.kubelets.live()[2]
    world.kubelets.crash(victim, 7)
    await sleep(30)
    assert_whole(world, world.kept(), 4)
    assert [(log.pod, log.exit_code) for log in world.kept() if log.failed] == [
        (victim.metadata.name, 7)
    ]


@in_virtual_time
async def test_every_run_of_a_container_that_restarts_in_place(world):
    await running(world, job("Job", "fails", 5, pods=1, restart="OnFailure", backoffLimit=9), 19)
    assert_whole(world, world.kept(), 3)
    assert {log.run for log in world.kept()} == {0, 1, 2}


@in_virtual_time
async def test_a_run_is_not_given_the_log_of_the_next(world):
    world.latency = 3  # by when `previous` means the next run
    await running(world, job("Job", "fails", 2, pods=1, restart="OnFailure", backoffLimit=4), 4)
    world.latency = 0.01
    await sleep(30)
    kept = world.kept()
    assert (bool(kept), [log for log in kept if log.text != world.whole(log)]) == (True, [])


@in_virtual_time
async def test_a_tail_that_a_restart_overtook_does_not_replace_the_runs_log(world):
    world.latency = 4
    await running(world, job("Job", pods=1, restart="OnFailure", backoffLimit=4), seconds=1)
    while not world.log_reads:  # noqa: ASYNC110
        await sleep(0.1)
    world.kubelets.crash(*world.kubelets.live(), 7)
    await sleep(30)
    assert_whole(world, world.kept(), 1)


@KINDS
@in_virtual_time
async def test_a_lost_node_leaves_what_was_last_read(world, kind):
    await running(world, job(kind, pods=1), seconds=100)
    assert world.log_writes == 0
    (pod,) = world.kubelets.live()
    world.kubelets.dead.add(pod.node)
    await sleep(40)
    lost = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
    await world.kubectl.patch("Node", pod.node, part="status", status=lost)
    await sleep(5)
    (log,) = world.kept()
    assert (world.whole(log).startswith(log.text), log.final, log.exit_code) == (True, False, None)
    assert log.text.count(b"\n") > 100 - 2 * service.REFRESH_EVERY


@KINDS
@in_virtual_time
async def test_a_kubelet_that_hangs_delays_a_deletion_by_the_bound_alone(world, kind, monkeypatch):
    monkeypatch.setattr(reader, "OPENING_AT_ONCE", 2)
    await running(world, job(kind, pods=6))
    world.latency = 1000
    await world.hold("train", kind)
    await sleep(keeper.LONGEST_HOLD + 1.5)
    assert [pod for pod in world.kubelets.live() if not pod.metadata.deleting] == []


@in_virtual_time
async def test_pods_beyond_the_limit_on_streams_are_polled(world, monkeypatch):
    monkeypatch.setattr(reader, "MOST_STREAMS", 2)
    await running(world, job("vcjob", pods=6))
    await world.hold("train")
    await sleep(30)
    kept = world.kept()
    assert [b" step 5\n" in log.text for log in kept] == [True] * 6
    assert sum(log.final for log in kept) == 2


@in_virtual_time
async def test_running_pods_are_read_at_a_bounded_rate(world, monkeypatch):
    monkeypatch.setattr(service, "READS_A_SECOND", 0.2)
    await running(world, job("vcjob", pods=8), seconds=60)
    assert 8 <= len(world.log_reads) <= 60 * 0.2


@in_virtual_time
async def test_reads_do_not_pile_up_while_kubelets_hang(world, monkeypatch):
    monkeypatch.setattr(reader, "OPENING_AT_ONCE", 1)
    world.latency = 1000
    await running(world, job("vcjob", pods=4), seconds=40)
    before = len(all_tasks())
    await sleep(120)
    assert len(all_tasks()) <= before + 4


@in_virtual_time
async def test_a_successor_keeps_what_can_still_be_read_and_nothing_twice(world):
    await running(world, job("Job", "fails", 15, pods=1))
    world.kill()
    await sleep(20)
    for _ in range(2):
        world.lead()
        await sleep(20)
        assert_whole(world, world.kept(), 1)
        world.kill()
    assert world.log_writes == 1


@in_virtual_time
async def test_a_refused_write_holds_up_nothing(world):
    def refuse(kind, old, new):
        if kind == "KeptLog":
            raise Refusal(403, "exceeded quota")

    world.store.gates.append(refuse)
    await running(world, job("vcjob"))
    await world.hold("train")
    await sleep(30)
    assert (world.store.all("Pod"), world.kept()) == ([], [])


@in_virtual_time
async def test_the_oldest_go_when_the_cluster_has_too_much(world, monkeypatch):
    monkeypatch.setattr(retention, "PER_CLUSTER", 5000)
    await world.start()
    for n in range(8):
        await world.kubectl.create(job("Job", "fails", pods=1, name=f"job-{n}"))
        await sleep(10)
        sizes = [1024 + len(each["data"]) for each in world.store.all("KeptLog")]
        assert 0 < sum(sizes) <= 5000
    owners = [each["metadata"]["ownerReferences"][0]["name"] for each in world.store.all("KeptLog")]
    assert owners == [f"job-{n}" for n in range(8 - len(owners), 8)]


@in_virtual_time
async def test_a_job_with_too_much_loses_its_oldest_attempts_alone(world, monkeypatch):
    monkeypatch.setattr(retention, "PER_JOB", 3 * kept_log.OVERHEAD)  # there is room for two
    await running(world, job("Job", "fails", pods=1, name="other"))
    await world.kubectl.create(job("Job", "fails", 3, pods=1, backoffLimit=4))
    await sleep(60)
    kept = sorted((log.pod.partition("-")[0], log.attempt) for log in world.kept())
    assert kept == [("other", 1), ("train", 4), ("train", 5)]


@in_virtual_time
async def test_without_the_crd_only_the_history_gets_logs(world, monkeypatch):
    unmanaged = {kept_log.KeptLog}

    async def unmanaged_kinds(client, among=None):
        return frozenset(unmanaged)

    monkeypatch.setattr(discovery, "unmanaged_kinds", unmanaged_kinds)
    world.sink = Sink()
    await running(world, job("Job", "fails", pods=1))
    assert_whole(world, list(world.sink.logs.values()), 1)
    assert world.log_writes == 0

    unmanaged.clear()  # an admin has installed it
    await sleep(20)
    assert_whole(world, world.kept(), 1)


@in_virtual_time
async def test_a_history_gets_more_and_gets_successes_and_cancelled_jobs_too(world):
    world.sink = Sink()
    await running(world, job("Job", "succeeds", 400, pods=1, name="long" * 12), seconds=410)
    await world.kubectl.create(job("vcjob", name="cancelled"))
    await sleep(10)
    await world.kubectl.delete("vcjob", "cancelled")
    await sleep(30)
    logs = list(world.sink.logs.values())
    assert_whole(world, logs, 3)
    assert (len(logs[0].text) > KEPT_PER_RUN, world.log_writes) == (True, 0)


@pytest.mark.parametrize("fault", ["the controller is killed", "too much waits"])
@in_virtual_time
async def test_a_history_that_was_down_gets_what_the_cluster_still_has(world, fault, monkeypatch):
    world.sink = Sink()
    world.sink.down = True
    if fault == "too much waits":
        monkeypatch.setattr(forwarder, "MOST_WAITING", 1)
    await running(world, job("vcjob", name="held"))
    await world.kubectl.create(job("Job", "succeeds"))
    await world.hold("held")
    await sleep(30)
    if fault == "the controller is killed":
        world.kill()
        world.lead()
    world.sink.down = False
    await sleep(30)
    assert_whole(world, list(world.sink.logs.values()), 4)

    world.kill()
    calls = world.sink.calls
    world.lead()
    await sleep(30)
    assert world.sink.calls == calls


@pytest.mark.parametrize("room", [True, False], ids=["within the bounds", "beyond them"])
@in_virtual_time
async def test_jobs_older_than_the_leader_are_deleted_before_the_history_answers(
    world, room, monkeypatch
):
    await running(world, job("vcjob", name="held"))
    await world.kubectl.create(job("Job", "succeeds", pods=3, name="done"))
    await world.hold("held")
    await sleep(30)
    world.kill()
    if not room:
        monkeypatch.setattr(forwarder, "MOST_HELD", kept_log.OVERHEAD)
        monkeypatch.setattr(forwarder, "MOST_WAITING", 2 * kept_log.OVERHEAD)
    world.sink = Sink()
    world.sink.down = True
    world.lead()
    await sleep(20)
    world.latency = 10  # by when an ended pod is gone
    await world.kubectl.delete("vcjob", "held")
    await world.kubectl.delete("Job", "done")
    await sleep(20)
    assert (world.store.all("Pod"), world.kept()) == ([], [])
    world.sink.down = False
    await sleep(20)
    assert_whole(world, list(world.sink.logs.values()), 5 if room else 1)
