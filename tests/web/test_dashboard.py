"""In one file, since the tests of one file go to one worker, and so share a cluster."""

import contextlib
import math
import re
import signal
import socket
import time
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import aiohttp
import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import expect

from muster.api.k8s.node import Node
from muster.api.kueue.topology import Topology
from muster.cli.commands.ui import ui
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.integrations.volcano.topology.hyper_node import HyperNode
from muster.local.ports import Port
from muster.view.search import PAGE_SIZE
from muster.web import cluster_cache, first_page, kind_watch, server
from tests.cli.shell import gate
from tests.support import manifests
from tests.support.proxy import Proxy
from tests.support.volcano import hyper_node
from tests.support.waiting import until
from tests.web import lab, many_jobs, objects
from tests.web.conftest import HURRY

pytestmark = pytest.mark.asyncio(loop_scope="module")

TOKEN = "a-token-that-is-long-enough"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(cluster_cache, "PROBE_EVERY", 0.2)


def region(page, name):
    return page.get_by_role("region", name=name)


async def ask(url, method="GET", **options):
    async with aiohttp.request(method, url, **options) as reply:
        await reply.read()
        return reply


async def test_the_overview_shows_queues_nodes_and_the_plan(page, address):
    await page.goto(address)
    vision = region(page, "Queues").get_by_role("listitem").filter(has_text="Borrows")
    await expect(vision).to_contain_text("3 / 2 GPUs 1 borrowed")
    await expect(vision).to_contain_text("1 admitted · 1 waiting")
    await expect(vision).to_contain_text("Borrows 1 from speech")
    speech = region(page, "Queues").get_by_role("listitem").filter(has_text="Lends 1 to vision")
    lent, idle = [await speech.locator(part).bounding_box() for part in (".lent", ".hollow")]
    assert lent["width"] == pytest.approx(idle["width"], abs=1)
    await expect(region(page, "Queues")).to_contain_text("Cohort research")
    await expect(region(page, "Nodes").locator("a[data-job] i")).to_have_count(3)
    await expect(region(page, "Nodes").locator(".free i")).to_have_count(1)
    await expect(page.get_by_label("What is hidden")).to_have_count(0)

    running, planned = (
        region(page, "Timeline").get_by_role("link", name=n) for n in ("train", "next")
    )
    first, second = await running.bounding_box(), await planned.bounding_box()
    assert second["x"] == pytest.approx(first["x"] + first["width"], abs=3)

    await planned.press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text("next")
    await expect(region(page, "Why")).to_contain_text(re.compile("Waiting for.*1st in line"))
    # The browser is not in UTC, and the sentence gives the same time as the rest of the page.
    start = await page.locator("dt:text-is('Expected start') + dd").text_content()
    await expect(region(page, "Why")).to_contain_text(f"{start[-5:]}), if all jobs")
    await expect(page.get_by_role("main")).to_be_focused()


async def test_every_page_fits_a_narrow_window_in_either_theme(page, address, kubectl):
    await page.set_viewport_size({"width": 360, "height": 700})
    uid = await lab.uid_of(kubectl, "train")
    for path, last in (
        ("", ".bar"),
        ("jobs", "td.col-why:has-text('Waiting for')"),
        (f"jobs/{uid}", ".screen div"),
        ("history", "tbody tr"),
        ("usage", ".columns"),
    ):
        await page.goto(f"{address}#/{path}")
        await expect(page.locator(last).first).to_be_visible()
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, path

    root, light, dark = page.locator("html"), "rgb(243, 245, 248)", "rgb(11, 14, 20)"
    await expect(root).to_have_css("background-color", light)
    await page.emulate_media(color_scheme="dark")
    await expect(root).to_have_css("background-color", dark)
    await page.get_by_role("button", name="Theme").click()
    await page.reload()
    await expect(root).to_have_css("background-color", light)


async def test_names_and_logs_are_text(page, address, kubectl):
    await page.goto(f"{address}#/jobs/{await lab.uid_of(kubectl, 'train')}")
    await expect(page.get_by_role("log")).to_have_text(lab.MARKUP)
    await page.goto(f"{address}#/jobs?queue={lab.MARKUP}")
    await expect(page.get_by_label("Queue", exact=True)).to_contain_text(lab.MARKUP)
    await expect(page.get_by_role("main").locator("img")).to_have_count(0)
    refusal = "() => { try { document.body.innerHTML = '' } catch (error) { return error.name } }"
    assert await page.evaluate(refusal) == "TypeError"


async def test_a_jobs_page_follows_it_to_the_end(page, address, kubectl, tmp_path):
    """Its first attempt fails, and its second writes more while the user is scrolled back."""
    script = f"[ -e {tmp_path}/once ] || {{ touch {tmp_path}/once; echo dying; exit 137; }}"
    script += f"; seq 200; {gate(tmp_path / 'more')}; echo done"
    template = lab.job("", script)["spec"]["template"]
    template["spec"]["containers"][0]["name"] = "pytorch"
    spec = {"pytorchReplicaSpecs": {"Master": {"restartPolicy": "ExitCode", "template": template}}}
    labels = {manifests.QUEUE: "speech"}
    await kubectl.create(
        manifests.manifest("kubeflow.org/v1", "PyTorchJob", "flaky", labels=labels, spec=spec)
    )
    await page.goto(f"{address}#/jobs/{await lab.uid_of(kubectl, 'flaky', 'PyTorchJob')}")
    await expect(region(page, "Attempts")).to_contain_text(re.compile("2 attempts.*137.*master-0"))
    await expect(region(page, "Pods")).to_contain_text(re.compile("flaky-master-0.*Running"))
    log = page.get_by_role("log")
    await expect(log.get_by_text("200")).to_be_attached()
    assert await log.evaluate("log => log.scrollTop") > 0

    await log.evaluate("log => log.scrollTop = 0")
    (tmp_path / "more").touch()
    await expect(region(page, "Why")).to_contain_text("It succeeded")
    assert await log.evaluate("log => [log.scrollTop, log.lastChild.textContent]") == [0, "200"]
    await page.get_by_role("button", name="Follow again").click()
    await expect(log).to_contain_text("done")

    history = region(page, "Attempts").get_by_text("s ago").last
    select = "({firstChild: t}) => getSelection().setBaseAndExtent(t, t.length - 3, t, t.length)"
    await history.evaluate(select)
    selected = await page.evaluate("String(getSelection())")
    await expect(history).not_to_have_text(await history.text_content())
    assert await page.evaluate("String(getSelection())") == selected != ""

    await kubectl.delete("PyTorchJob", "flaky")
    await expect(page.locator("h1 ~ .badge")).to_have_text(["Succeeded", "Deleted"])
    await page.get_by_role("button", name="Logs of attempt 1").click()
    await expect(log).to_have_text("dying")

    await page.goto(f"{address}#/history?state=nope")
    await expect(page.get_by_role("main")).to_contain_text("left out: state=nope")
    await page.get_by_role("searchbox").fill("flak")
    await expect(page.locator("tbody tr")).to_have_text([re.compile("flaky.*deleted")])
    await page.keyboard.press("Enter")
    await expect(log).to_contain_text("done")


async def test_a_failed_job_opens_on_its_cause(page, address, kubectl):
    """In each, the cause is not the first pod's main container."""
    crash = 'echo "I am $JOB_COMPLETION_INDEX"; [ $JOB_COMPLETION_INDEX = 1 ] && exit 3; sleep 3600'
    gang = lab.job("gang", crash, queue="speech", pods=2, completionMode="Indexed")
    setup = lab.job("setup", "echo never", queue="speech")
    fetch = manifests.container({}, "fetch", command=["sh", "-c", "echo no data; exit 4"])
    setup["spec"]["template"]["spec"]["initContainers"] = [fetch]
    loop = lab.job("loop", "echo crashing; exit 5", queue="speech")
    loop["spec"]["template"]["spec"]["restartPolicy"] = "OnFailure"
    slow = lab.job("slow", "echo too slow; sleep 3600", queue="speech")
    for manifest in (gang, setup, loop, slow):
        await kubectl.create(manifest)
    await page.goto(f"{address}#/jobs/lab/slow")
    await expect(page.get_by_role("log")).to_have_text("too slow")
    await kubectl.patch("Job", "slow", spec={"activeDeadlineSeconds": 1})
    for name, cause, line in [
        ("gang", "First to fail: container main of pod gang-1", "I am 1"),
        ("setup", "First to fail: container fetch", "no data"),
        ("loop", "Crashed", "crashing"),
        ("slow", "Timed out", "too slow"),
    ]:
        await page.goto(f"{address}#/jobs/lab/{name}")
        await expect(page.locator("h1, h1 + .badge")).to_have_text([name, "Failed"])
        await expect(region(page, "Attempts")).to_contain_text(cause)
        await expect(region(page, "Logs")).to_contain_text(line)
        await expect(region(page, "Why")).not_to_contain_text("restarted")


async def test_usage_is_summed_by_queue_user_or_namespace(page, address):
    await page.goto(f"{address}#/usage?days=never")
    await expect(page.get_by_role("main")).to_contain_text("left out: days=never")
    for by, name in (("Queue", "vision"), ("User", "admin"), ("Namespace", "lab")):
        await page.get_by_role("group", name="Sum by").get_by_role("button", name=by).click()
        await expect(page.locator("tbody th").first).to_contain_text(name)
    await page.get_by_role("link", name="jobs", exact=True).click()
    await expect(page.get_by_role("row", name="train")).to_contain_text("admin")


async def test_ten_thousand_jobs_come_a_page_at_a_time_and_updates_disturb_nothing(page):
    jobs = many_jobs.jobs(10_000)
    async with many_jobs.dashboard() as (address, hold):
        hold(jobs)
        await page.goto(f"{address}#/jobs")
        count, rows = page.get_by_role("status"), page.locator("tbody tr")
        await expect(count).to_contain_text("of 10,000")
        await expect(rows).to_have_count(PAGE_SIZE)
        await expect(page.get_by_role("button", name="Running 1,000")).to_be_visible()
        for path in ("jobs", "overview"):
            assert (await ask(f"{address}api/{path}")).content_length < 50_000

        await page.keyboard.type("/sweep-99")
        await expect(count).to_contain_text("of 111")
        await page.keyboard.press("ArrowLeft")
        jobs.append(objects.job("sweep-99-new"))
        hold(jobs)
        await expect(rows.first).to_contain_text("sweep-99-new")
        await page.keyboard.type("|")
        await expect(page.get_by_role("searchbox")).to_have_value("sweep-9|9")
        await page.keyboard.press("Backspace")

        link = page.get_by_role("link", name="sweep-9920")
        await link.select_text()
        await link.evaluate("link => link.scrollIntoView({block: 'center'})")
        place = await link.bounding_box()
        hold([*jobs[:990], *jobs[995:], objects.job("sweep-99-newer")])
        await expect(count).to_contain_text("of 108")
        assert await page.evaluate("String(getSelection())") == "sweep-9920"
        assert await link.bounding_box() == pytest.approx(place, abs=1)

        await page.get_by_role("button", name="Next").click()
        await expect(count).to_contain_text("51")
        await page.get_by_role("button", name="Running").click()
        await expect(rows).to_have_count(10)
        await page.get_by_role("button", name="Age").click()
        await expect(rows.first).to_contain_text("sweep-9990")


async def test_the_first_page_of_a_long_list_is_the_one_that_follows_but_for_its_counts(
    monkeypatch,
):
    monkeypatch.setattr(first_page, "MANY", 100)
    async with many_jobs.dashboard() as (address, hold):
        hold(many_jobs.jobs(120))
        early, whole = [(await (await ask(f"{address}api/jobs")).json())["value"] for _ in range(2)]
    assert early == whole | {"states": None} != whole


async def test_the_map_is_drawn_by_domain(browser):
    racks = {"a": "<b>r2</b>", "b": "r10", "c": "r10"}
    labels = {name: {"x/block": "b1", "x/rack": rack} for name, rack in racks.items()}
    nodes = [manifests.node(name, {manifests.GPU: 8}, labels.get(name)) for name in "abcde"]
    topology = manifests.topology("racks", "x/block", "x/rack", "kubernetes.io/hostname")
    domains = [
        objects.make(Topology, topology),
        objects.make(HyperNode, hyper_node("leaf", 1, "d")),
    ]
    async with many_jobs.dashboard() as (address, hold), await browser.new_context() as context:
        paths = [["b1", "r10"], ["leaf", "leaf"], ["gone", "r10"]]
        waiting = objects.job("big", notes={"reserved": True, "reservedPaths": paths})
        hold([waiting], [objects.make(Node, node) for node in nodes], domains)
        page = await context.new_page()
        await page.goto(address)

        await expect(page.locator(".domain > p")).to_have_text(
            [
                *("block b1 24 free", "rack <b>r2</b> 8 free", "rack r10 reserved for big 16 free"),
                *("tier-1 HyperNode leaf reserved for big 8 free", "in no domain 8 free"),
            ]
        )
        await expect(page.locator(".domain .domain .node p a")).to_have_text(["a", "b", "c"])
        await expect(page.locator(".outside .node p a")).to_have_text(["e"])

        hold([], [objects.make(Node, node) for node in nodes])
        await expect(page.locator(".map > .nodes > .node")).to_have_count(5)


async def test_a_large_cluster_with_long_names_can_be_used_by_touch_and_keyboard(browser):
    long = "llama-3-70b-instruct-finetune-on-the-cleaned-corpus-{}-cosine-schedule-with-warmup"
    names = [long.format(rate) for rate in ("lr1", "lr2")]
    jobs = [objects.job(name, admitted=time.time() - 60, limit=3600) for name in names]
    jobs.append(
        objects.job("victim", notes={"attempts": [objects.preempted(time.time(), names[0])]})
    )
    nodes = [
        objects.make(Node, manifests.node(f"node-{n}", {manifests.GPU: 8}, unschedulable=n == 70))
        for n in range(100)
    ]
    phone = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
    async with (
        many_jobs.dashboard() as (address, hold),
        await browser.new_context(**phone) as context,
    ):
        hold(jobs, nodes)
        page = await context.new_page()
        await page.goto(address)
        await expect(page.get_by_label("Out of service")).to_have_text("node-70 cordoned · 8 GPUs")
        tile, chosen = page.get_by_role("button", name="node-1:"), page.locator(".chosen-node")
        assert (await tile.bounding_box())["height"] >= 24
        await tile.tap()
        await expect(chosen).to_contain_text(f"{names[0]} has 1 GPU in vision")
        for key, node in (("ArrowRight", "node-2"), ("End", "node-99")):
            await page.keyboard.press(key)
            await expect(chosen.locator("p a")).to_have_text(node)
        await expect(page.locator(".map [tabindex='0']")).to_have_count(1)

        for rate in ("lr1", "lr2"):
            apart = page.locator(".bar .apart", has_text=re.compile(f"^{rate}"))
            assert (await apart.bounding_box())["width"] > 50

        losses = region(page, "Preemptions")
        await expect(losses).to_contain_text(
            f"victim in vision lost 2 GPUs to {names[0]} in speech"
        )
        await losses.scroll_into_view_if_needed()
        scrolled = await page.evaluate("scrollY")
        await losses.get_by_role("link", name=names[0]).click()
        await expect(region(page, "Jobs that it preempted")).to_contain_text("victim")
        assert await page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, 360]
        await page.go_back()
        await expect(losses).to_be_in_viewport()
        assert await page.evaluate("scrollY") == pytest.approx(scrolled, abs=2) != 0

        await page.goto(f"{address}#/jobs?state=Nope&page=x&preempted=true")
        await expect(page.get_by_role("main")).to_contain_text("left out: state=Nope, page=x")
        await expect(page.locator("tbody tr")).to_have_text([re.compile("victim.*1 preemption")])

        # As if `muster ui` had hung: a minute passes with no answer, and with no error.
        await expect(page.get_by_text("Live", exact=True)).to_be_visible()
        await page.route("**/api/*", lambda route: None)
        await page.clock.set_fixed_time(time.time() + 60)
        await expect(page.get_by_role("main")).to_have_class("stale")
        await expect(page.get_by_text("Live", exact=True)).to_have_count(0)


async def test_the_pages_arithmetic(page, address):
    def bar(start, end, planned=False):
        return {"uid": str(start), "start": start, "end": end, "planned": planned}

    async def call(module, function, *arguments):
        script = "async ([url, name, args]) => (await import(url))[name](...args)"
        return await page.evaluate(script, [f"{address}js/{module}.js", function, list(arguments)])

    await page.goto(address)
    for seconds, words in {
        -1: "0s",
        59.6: "1m",
        3600: "1h",
        7830: "2h 10m",
        90000: "1d 1h",
    }.items():
        assert await call("format", "span", seconds) == words
    hues = "async ([url, names]) => names.map((await import(url)).tints(names))"
    few, more = [
        await page.evaluate(hues, [f"{address}js/parts.js?{len(names)}", names])
        for names in (["vision", "speech"], ["vision", "speech", *"abcdefghij"])
    ]
    assert few == more[:2]
    assert len({each["--hue"] for each in more}) == len(more)
    assert await call("format", "amount", "memory", 3 * 2**29) == "1.5Gi"
    assert await call("schedule", "horizonFor", [bar(0, 2000)] * 9 + [bar(0, 10**7)], 0) == 3600
    bars = [bar(1, 5), bar(2, None), bar(3, 50), bar(4, 14, True), bar(50, 60, True)]
    assert [
        (b["lane"], b["from"], b["to"]) for b in await call("schedule", "laidOut", bars, 10)
    ] == [
        (0, 1, 10),
        (1, 2, math.inf),
        (2, 3, 50),
        (0, 10, 20),
        (2, 50, 60),
    ]


async def test_a_user_sees_what_they_may_as_that_changes(
    page, kubectl, admin, tmp_path, monkeypatch
):
    monkeypatch.setattr(kind_watch, "RECHECK_EVERY", 0.5)
    await lab.allow(kubectl, "guest", "jobs", "workloads", "localqueues", "pods")
    async with lab.dashboard(lab.config_of("guest", admin, tmp_path)) as address:
        await page.goto(address)
        hidden = page.get_by_label("What is hidden")
        await expect(hidden).to_contain_text(re.compile("Only namespace lab.*Nodes.*ClusterQueues"))
        await expect(region(page, "Nodes")).to_contain_text("hidden from you")
        await expect(region(page, "Queues")).to_contain_text(
            "3 GPUs of a quota that you cannot see"
        )
        await expect(region(page, "Queues")).not_to_contain_text("default")
        await page.get_by_role("link", name="train").click()
        await expect(region(page, "Logs")).to_contain_text('cannot get resource "pods/log"')
        await expect(page.get_by_role("log")).to_be_empty()

        await lab.allow(kubectl, "guest", "jobs", "pods", "pods/log")
        await expect(page.get_by_role("log")).to_have_text(lab.MARKUP)
        await expect(hidden).to_contain_text("You may not list Workloads")
        await page.get_by_role("link", name="Jobs").click()
        await expect(page.get_by_role("row", name="next")).to_contain_text("which is hidden")


async def test_a_missing_crd_and_a_lost_cluster_are_told(page, kubectl, admin, tmp_path):
    async with Proxy(admin, tmp_path) as proxy:
        proxy.refuse(404, path="tfjobs", times=math.inf)
        async with lab.dashboard(proxy.kubeconfig) as address:
            await page.goto(f"{address}#/jobs")
            await expect(page.get_by_label("What is hidden")).to_contain_text("no CRD for TFJobs")
            with proxy.refuse(503, times=math.inf):
                proxy.cut_watches()
                await kubectl.create(lab.job("meanwhile", "true", queue="nowhere"))
                await expect(page.get_by_role("alert")).to_contain_text("cluster is out of reach")
                await expect(page.get_by_role("link", name="train")).to_be_visible()
            await expect(page.get_by_role("link", name="meanwhile")).to_be_visible()
            await expect(page.get_by_role("alert")).to_be_empty()
            with proxy.refuse(500, path="workloads", times=math.inf):
                proxy.cut_watches()
                await expect(page.get_by_role("alert")).to_contain_text("Cannot follow workloads")
            await expect(page.get_by_text("Live", exact=True)).to_be_visible()
        assert proxy.writes() == []


async def test_the_server_refuses_all_but_reading(address, kubectl):
    origin, uid = urljoin(address, "/"), await lab.uid_of(kubectl, "next")
    for url, options, status in [
        (address.rstrip("/"), {}, 200),
        (origin, {}, 403),
        (f"{origin}guess/api/jobs", {}, 403),
        (address, {"headers": {"Host": "example.com"}}, 403),
        (f"{address}api/jobs", {"method": "POST"}, 405),
        (f"{address}api/log?uid={uid}", {}, 400),
        (f"{address}api/log?uid={uid}&namespace=..", {}, 400),
        (f"{address}..%2Fserver.py", {}, 404),
    ]:
        reply = await ask(url, **options)
        assert reply.status == status, url
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert not {"Set-Cookie", "Access-Control-Allow-Origin"} & set(reply.headers)

    pod = (await kubectl.list("Pod", "job-name=train"))[0]["metadata"]["name"]
    of_another_job = await ask(f"{address}api/log?namespace=lab&uid={uid}&pod={pod}")
    assert (await of_another_job.json())["lines"] == []


async def test_a_page_on_another_port_cannot_read_it_even_with_the_address(browser, address):
    async def other(request):
        return web.Response(text=f'<iframe src="{address}"></iframe>', content_type="text/html")

    app = web.Application()
    app.router.add_get("/", other)
    async with TestServer(app) as site, await browser.new_context() as context:
        page = await context.new_page()
        await page.goto(str(site.make_url("/")))
        assert await page.frames[1].locator("#app").count() == 0
        read = "([url, mode]) => fetch(url, {mode}).then(() => 'read', () => 'refused')"
        for mode in ("cors", "no-cors"):
            assert await page.evaluate(read, [f"{address}api/jobs", mode]) == "refused"


def stand_in_for_a_browser(muster):
    """Gives the file to which it writes its arguments."""
    opener, opened = muster.folder / "opener", muster.folder / "opened"
    opener.write_text(f'#!/bin/sh\nprintf %s "$*" > {opened}\n')
    opener.chmod(0o700)
    muster.env["BROWSER"] = str(opener)
    return opened


async def test_the_command_opens_a_browser_with_no_secret_in_its_arguments(page, muster, port):
    opened = stand_in_for_a_browser(muster)
    command = await muster.start("ui", "-n", "default", "--link-port", port.number)
    await command.shows("http://")
    address = urlsplit(command.out.strip())
    argument = await until(lambda: opened.exists() and opened.read_text())
    sockets = psutil.Process(command.process.pid).net_connections()
    listening = [each.laddr for each in sockets if each.status == "LISTEN"]
    assert set(listening) == {("127.0.0.1", address.port), ("127.0.0.1", port.number)}
    assert address.path.strip("/") not in argument
    assert Path(urlsplit(argument).path).parent.stat().st_mode & 0o077 == 0
    await page.goto(argument)
    await expect(page.get_by_label("What is hidden")).to_contain_text("as you chose with -n")
    await expect(region(page, "Timeline")).to_contain_text("Nothing is running or planned")
    assert (await command.interrupted()).code == 0


async def test_a_link_has_no_secret_and_opens_in_a_colleagues_dashboard(
    page, muster, admin, kubectl, port
):
    async with lab.dashboard(admin, port.number) as address:
        await page.goto(f"{address}#/jobs")
        await page.get_by_role("searchbox").fill("train")
        await expect(page.locator("tbody tr")).to_have_count(1)
        await page.keyboard.press("Enter")
        await page.get_by_text("Copy link").click()
        link = await page.locator(".sharing .panel > code").text_content()
    assert link == f"http://{port}/jobs/lab/train?uid={await lab.uid_of(kubectl, 'train')}"

    opened = stand_in_for_a_browser(muster)
    command = await muster.start("ui", "-n", "lab", "next", "--link-port", port.number)
    await page.goto(await until(lambda: opened.exists() and opened.read_text()))
    await expect(page.get_by_role("heading", level=1)).to_have_text("next")
    opened.unlink()
    await page.goto(link)
    assert urlsplit(command.out).path.strip("/") not in await page.content()
    await page.goto(await until(lambda: opened.exists() and opened.read_text()))
    await expect(page.get_by_role("heading", level=1)).to_have_text("train")


async def start_ui(muster, port):
    """The command, and the address that it printed."""
    muster.env["MUSTER_UI_TOKEN"] = TOKEN
    command = await muster.start("ui", "--no-open", "--port", port.number)
    await command.shows("http://")
    return command, command.out.strip()


@pytest.fixture
def port():
    yield (port := Port())
    port.release()


@contextlib.asynccontextmanager
async def another_program(port):
    """Gives the paths that it is asked for. Its page has a service worker, as a web app may."""
    asked = []
    worker = "onfetch = (event) => event.respondWith(new Response('the other program'))"
    app_page = "<script>navigator.serviceWorker.register('/worker.js')</script>"

    async def answer(request):
        asked.append(request.path_qs)
        if request.path == "/worker.js":
            return web.Response(text=worker, content_type="text/javascript")
        if request.headers["Sec-Fetch-Dest"] == "document":
            return web.Response(text=app_page, content_type="text/html")
        return web.json_response({"start": "0", "proof": "0"})

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with TestServer(app, port=port.number):
        yield asked


async def test_another_program_on_the_port_gets_nothing_of_use(browser, muster, kubectl, port):
    command, address = await start_ui(muster, port)
    async with await browser.new_context() as context:
        await context.add_init_script(HURRY)
        left_open, reloaded, bookmarked = [await context.new_page() for _ in range(3)]
        for page in (left_open, reloaded):
            await page.goto(f"{address}#/jobs?q=train")
            await expect(page.get_by_text("Live", exact=True)).to_be_visible()
        await command.interrupted()

        async with another_program(port) as asked:
            await until(lambda: len(asked) > 4)
            await reloaded.reload()
            await reloaded.evaluate("navigator.serviceWorker.ready")
            stored = "async () => [{...localStorage}, {...sessionStorage}, document.cookie,"
            stored += " history.state, window.name, await indexedDB.databases()]"
            assert await reloaded.evaluate(stored) == [{}, {}, "", None, "", []]
            assert [path for path in asked if TOKEN in path] == []
            await expect(left_open.get_by_role("alert")).to_contain_text("another program")
            await bookmarked.goto(re.search(r"file://\S+", command.err)[0])
            await expect(bookmarked.get_by_text("muster ui is not running")).to_be_visible()

        await start_ui(muster, port)
        for page in (left_open, bookmarked):
            await expect(page.get_by_text("Live", exact=True)).to_be_visible()
        assert left_open.url.endswith("#/jobs?q=train")
    for first in {TOKEN, *(path.split("/")[1].partition("?")[0] for path in asked)}:
        assert (await ask(f"http://{port}/{first}/api/jobs")).status == 403


async def test_a_page_outlives_its_server_and_its_kubeconfig(page, muster, admin, kubectl, port):
    command, address = await start_ui(muster, port)
    await page.goto(address)
    await expect(page.get_by_text("Live", exact=True)).to_be_visible()
    await page.get_by_role("button", name="Theme").click()
    await command.interrupted()
    await expect(page.get_by_role("alert")).to_contain_text("muster ui is not answering")
    await expect(region(page, "Queues")).to_contain_text("vision")

    config = muster.env["KUBECONFIG"] = muster.folder / "config"
    async with Proxy(admin, muster.folder) as first:
        first.kubeconfig.rename(config)
        command, _ = await start_ui(muster, port)
        await expect(page.get_by_text("Live", exact=True)).to_be_visible()
        await expect(page.get_by_role("button", name="Theme: light")).to_be_visible()
    await expect(page.get_by_role("alert")).to_contain_text("cluster is out of reach")
    async with Proxy(admin, muster.folder) as second:
        second.kubeconfig.rename(config)
        await expect(page.get_by_text("Live", exact=True)).to_be_visible()
    command.process.send_signal(signal.SIGTERM)
    assert (await command.ended()).code == 0


@pytest.mark.parametrize(
    ("token", "refusal"), [("short", "MUSTER_UI_TOKEN must be"), ("", "already in use")]
)
async def test_a_weak_token_or_a_taken_port_is_refused(token, refusal, monkeypatch):
    monkeypatch.setenv("MUSTER_UI_TOKEN", token)
    with server.listen(0) as taken, pytest.raises(CommandError, match=refusal):
        await ui(Target(), taken.getsockname()[1], open_browser=False)


async def test_a_port_that_another_program_has_for_ipv6_is_refused(port):
    try:
        taken = socket.create_server(("::1", port.number), family=socket.AF_INET6)
    except OSError:
        pytest.skip("this machine has no IPv6")
    with taken, pytest.raises(CommandError, match="already in use"):
        await ui(Target(), port.number, open_browser=False)
