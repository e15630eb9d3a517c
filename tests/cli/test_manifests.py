"""`muster run -f FILE`."""

from tests.cli.conftest import KUEUE
from tests.cli.shell import ROOT, job

QUEUE = "kueue.x-k8s.io/queue-name"


def settings(greeting):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "s"},
        "data": {"G": greeting},
    }


async def test_the_example_runs_from_standard_input(muster):
    run = await muster.ok("run", "-f", "-", stdin=(ROOT / "examples" / "job.yaml").read_text())
    assert sorted(run.out.splitlines()) == [
        "[0] 5133 primes from 0 to 50000",
        "[1] 4459 primes from 50000 to 100000",
    ]
    assert "images are not pulled" in run.err


async def test_all_is_created_in_order_and_every_job_followed(muster, kubectl):
    queue = {
        "apiVersion": KUEUE,
        "kind": "LocalQueue",
        "metadata": {"name": "new"},
        "spec": {"clusterQueue": kubectl.namespace},
    }
    greeter = job("a", "echo $G")
    greeter["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [
        {"configMapRef": {"name": "s"}}
    ]
    failing = job("b", "echo no; exit 5", labels={QUEUE: "default"})
    run = await muster(
        "run", "--queue", "new", "-f", muster.manifest(settings("hi"), queue, greeter, failing)
    )
    assert (run.code, sorted(run.out.splitlines())) == (5, ["[a] hi", "[b] no"])
    assert "--queue does not apply" in run.err
    assert {name: j["queue"] for name, j in (await muster.listed()).items()} == {
        "a": "new",
        "b": "default",
    }

    same = await muster.ok("run", "-f", muster.manifest(settings("hi")))
    assert "ConfigMap s is there already" in same.err
    (await muster("run", "-f", muster.manifest(settings("ho")))).refused("differs", "kubectl apply")
    (await muster("run", "-f", muster.manifest(greeter))).refused("exists", "muster cancel a")


async def test_the_remedy_for_a_job_that_exists_reaches_that_job(muster, kubectl):
    twin, muster.options = job("twin", "true"), ("--local",)
    twin["metadata"]["namespace"] = kubectl.namespace
    await muster.ok("run", "--detach", "-f", muster.manifest(twin))
    remedy = f"cancel twin --namespace {kubectl.namespace} --local"
    (await muster("run", "-f", muster.manifest(twin))).refused("exists", f"`muster {remedy}`")
    muster.options = ()
    await muster.ok(*remedy.split())


async def test_a_mistake_in_a_later_object_leaves_nothing(muster, kubectl):
    elsewhere = job("j", "true")
    elsewhere["metadata"]["namespace"] = "default"
    for mistake, words in [
        (job("j", "true", spec={"backofLimit": 1}), ["Job j", "spec.backofLimit", "spelling"]),
        (job("j", "true", spec={"parallelism": "2"}), ["spec.parallelism", "whole number"]),
        (job("j", "true", labels={QUEUE: "defaults"}), ["did you mean 'default'?"]),
        (job("j", "true") | {"kind": "Jobs"}, ["did you mean 'Job'?"]),
        (job("\x1b[2J[red]", "true"), ["\\x1b[2J[red]", "metadata.name"]),
        (elsewhere, ["metadata.namespace", "--namespace"]),
        (settings("again"), ["also at", "line 1"]),
    ]:
        run = await muster("run", "-f", muster.manifest(settings("hi"), mistake))
        run.refused("manifest.yaml, line 3", *words)
    assert (await kubectl.get("ConfigMap", "s"), await kubectl.list("Job")) == (None, [])


async def test_a_file_may_make_its_own_namespace(muster, kubectl):
    name, muster.options = f"{kubectl.namespace}-own", ()
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    inside = settings("hi") | {"metadata": {"name": "s", "namespace": name}}
    (await muster("run", "-f", muster.manifest(space, inside | {"date": 1}))).refused('"date"')
    assert await kubectl.get("Namespace", name) is None
    assert (
        "created ConfigMap s" in (await muster.ok("run", "-f", muster.manifest(space, inside))).err
    )


async def test_a_users_own_job_stays_though_it_cannot_start(muster):
    large = job("large", "true", spec={"parallelism": 300})
    (await muster("run", "-f", muster.manifest(large))).refused("too large", "muster cancel large")
    assert (await muster.listed())["large"]["wait"] == "TooLarge"
    (await muster("wait", "large")).refused("too large")


async def test_it_says_what_holds_up_the_pods(remote):
    jobs = [
        job("lost", "true", pod={"nodeSelector": {"disk": "none"}}),
        job("nobody", "true", pod={"serviceAccountName": "ghost"}),
    ]
    run = await remote.start("run", "-f", remote.manifest(*jobs))
    await run.shows("lost is waiting: no node can hold it")
    await run.shows('serviceaccount "ghost" not found')
    await remote.ok("cancel", "lost", "nobody")
    assert (await run.ended()).code == 1
    assert run.err.count("was deleted before it ended") == 2


async def test_no_node_will_come_to_the_local_cluster(muster):
    lost = job("lost", "true", pod={"nodeSelector": {"disk": "none"}})
    run = await muster("run", "-f", muster.manifest(lost))
    run.refused("no node can hold it", "Change what it asks for", "muster cancel lost")
    assert "autoscaler" not in run.err
