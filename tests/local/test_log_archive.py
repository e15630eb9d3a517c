"""The logs of deleted pods stay on disk, within bounds."""

import os

from muster.local.node import logs
from muster.local.node.log_archive import LogArchive
from muster.local.node.logs import LEAST_ROOM
from muster.local.node.pod import Meta, Pod, Spec


def ran(archive, pods, uid, owner):
    (folder := pods / uid / "logs" / "main").mkdir(parents=True)
    (folder / "0.log").write_text(uid)
    archive.describe(Pod(Meta(uid=uid, labels={"muster/job-uid": owner}), Spec()))


async def test_the_oldest_go_first_even_after_a_restart(tmp_path):
    pods = tmp_path / "pods"
    archive = LogArchive(pods)
    for at, (uid, owner) in enumerate([("a", "old"), ("b", "new"), ("c", "new"), ("d", "")]):
        ran(archive, pods, uid, owner)
        if owner:
            os.utime(pods / uid / "pod.json", (at, at))

    archive = LogArchive(pods, most_bytes=2 * LEAST_ROOM)
    for uid in "cdabc":
        await archive.take(uid)
    kept = {(folder / "main/0.log").read_text() for _, folder in archive.pods_of("new")}
    assert kept == {each.name for each in pods.iterdir()} == {"b", "c"}
    assert [each.name for each in (tmp_path / "by-owner").iterdir()] == ["new"]


def test_a_container_keeps_as_many_runs_as_fit_and_always_the_last(tmp_path):
    def left_after(run, mebibytes):
        (log := tmp_path / f"{run}.log").touch()
        os.truncate(log, mebibytes * 2**20)
        logs.remove_old_runs(tmp_path)
        return [int(each.stem) for each in logs.runs(tmp_path)]

    assert [left_after(run, 20) for run in range(3)] == [[0], [0, 1], [1, 2]]
    assert left_after(3, 55) == [3]
