"""`muster simulate`, on traces that are small enough to work out by hand."""

import json
from xml.etree import ElementTree

import pytest

from tests.cli.shell import Shell, environment
from tests.support.manifests import GPU, cluster_queue, flavor, group, local_queue, node

HOUR = 3600
# On one node of 8 GPUs. `large` is passed by `long` or not, and by `short` or not.
TRACE = """name,submitted,duration,gpus,time_limit,queue,priority
first,0,4h,4,4h,team,
large,60,1h,8,1h,team,
long,3600,8h,4,8h,team,
short,3660,1h,4,1h,team,
"""


@pytest.fixture
def muster(tmp_path):
    (tmp_path / "trace.csv").write_text(TRACE)
    return Shell(environment(tmp_path), tmp_path, ("simulate", "trace.csv"))


async def replays(muster, *flags):
    whole = json.loads((await muster.ok("-o", "json", *flags)).out)
    assert whole == json.loads((muster.folder / "simulation.json").read_text())
    return {replay["name"]: replay for replay in whole["replays"]}


def team(gpus, **spec):
    return cluster_queue("gpus", resourceGroups=[group(any={GPU: gpus})], **spec)


async def test_the_policies_side_by_side(muster):
    found = await replays(muster, "--nodes", 1)
    waits = {
        name: (each["waitsByGpus"]["8"]["mean"], each["waitsByGpus"]["2-7"]["mean"] * 3)
        for name, each in found.items()
    }
    assert waits == {
        "default": (4 * HOUR - 60, pytest.approx(4 * HOUR)),
        "strict-fifo": (4 * HOUR - 60, pytest.approx(8 * HOUR - 60)),
        "best-effort-fifo": (9 * HOUR - 60, pytest.approx(3 * HOUR - 60)),
    }
    assert found["strict-fifo"]["utilisation"] == 0.5
    assert found["strict-fifo"]["estimates"]["p95Error"] == 0
    texts = set(ElementTree.parse(muster.folder / "simulation.svg").getroot().itertext())
    assert texts > {*found, "Jobs waiting"}
    rows = [row.split() for row in (await muster.ok("--nodes", 1)).out.splitlines()]
    assert rows[0] == list(found)
    assert ["8", "GPUs", *["3h59m", "/", "3h59m"] * 2, "8h59m", "/", "8h59m"] in rows


async def test_what_if_the_quota_changes(muster):
    (muster.folder / "<less>.yaml").write_text(json.dumps(team(4)))
    nodes = (node(name, {GPU: 8}) for name in "ab")
    muster.manifest(flavor(), team(16), local_queue("team", "gpus"), *nodes)
    found = await replays(muster, "-f", "manifest.yaml", "--what-if", "<less>.yaml")
    assert found["default"]["waits"]["longest"] == 0
    ((reason, count),) = found["<less>.yaml"]["neverEnded"].items()
    assert (count, "too large for ClusterQueue gpus" in reason) == (1, True)
    assert "<less>.yaml" in ElementTree.parse(muster.folder / "simulation.svg").getroot().itertext()


async def test_preemptions_and_faults_cost_the_work_since_the_last_checkpoint(muster):
    trace = "submitted,duration,gpus,priority\n0,10h,8,0\n4500,1h,8,1"
    (muster.folder / "trace.csv").write_text(trace)
    events = [
        {"node_id": "any", "event_time": day, "event_type": event_type}
        for day, event_type in [(0.25, "fault_start"), (0.5, "fault_end")]
    ]
    (muster.folder / "faults.json").write_text(json.dumps(events))
    muster.manifest(flavor(), team(8, preemption={"withinClusterQueue": "LowerPriority"}))
    flags = ("--nodes", 1, "-f", "manifest.yaml", "--faults", "faults.json", "--policy", "default")
    (found,) = (await replays(muster, *flags, "--checkpoint-every", "1h")).values()
    assert (found["preemptions"], found["faultRestarts"]) == (1, 1)
    assert (found["lostGpuHours"], found["makespan"]) == (8 * (0.25 + 0.75), (12 + 6) * HOUR)


async def test_a_name_that_the_locale_cannot_spell(muster):
    (muster.folder / "trace.csv").write_text(TRACE.replace("team", "équipe", 1), encoding="utf-8")
    muster.env["PYTHONIOENCODING"] = "ascii"
    assert r"queue \xe9quipe" in (await muster.ok("--nodes", 1)).out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ((), "give --nodes N"),
        (("--nodes", 1, "--policy", "fifo"), "write one of default, strict-fifo"),
        (("--nodes", 1, "-f", "manifest.yaml"), "line 2: the manifests have no queue 'team'"),
        (("--nodes", 1, "--fewest-racks"), "add --rack-size N"),
        (("--nodes", 1, "--save", "no/where"), "there is no folder no"),
        (("--nodes", 1, "--faults", "trace.csv"), "trace.csv: JSON is malformed"),
    ],
)
async def test_refusals(muster, flags, words):
    muster.manifest(flavor(), team(8))
    (await muster(*flags)).refused(words)


async def test_nodes_with_only_part_of_a_gpu_are_refused(muster):
    muster.manifest(node("a", {GPU: "500m"}))
    (await muster("-f", "manifest.yaml")).refused("no node has a whole")


async def test_jobs_that_ask_for_the_fewest_racks(muster):
    """On three racks of two nodes, of which the first hour leaves one node free in each."""
    nodes = ["0,1h,8", "0,5h,8"] * 3
    rows = ["submitted,duration,gpus", *nodes, "60,1h,20", "36000,1h,16"]
    (muster.folder / "trace.csv").write_text("\n".join(rows))
    flags = ("--nodes", 6, "--rack-size", 2, "--policy", "default")
    loose = (await replays(muster, *flags))["default"]["multiNode"]
    assert (loose["waits"]["longest"], loose["inFewestRacks"]) == (HOUR - 60, 0.5)
    rows = [row.split() for row in (await muster.ok(*flags, "--fewest-racks")).out.splitlines()]
    assert ["on", "several", "nodes", "2h29m", "/", "4h59m"] in rows
    assert ["1.50", "/", "100%"] in [row[-3:] for row in rows]
