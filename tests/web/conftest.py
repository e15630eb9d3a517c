"""One local cluster and one browser, for all the tests that need either."""

import subprocess
from pathlib import Path

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from muster.kube import kubeconfig
from muster.kube.client import Client
from tests.cli.shell import Shell, environment
from tests.support.kubectl import Kubectl
from tests.support.process import MUSTER
from tests.support.waiting import PATIENCE
from tests.web import chromium, lab

# The page asks every second, and most of a test would be spent waiting for that.
HURRY = "{ const later = setTimeout; window.setTimeout = (task, ms) => later(task, ms / 5) }"

shared = pytest_asyncio.fixture(scope="module", loop_scope="module")
fresh = pytest_asyncio.fixture(loop_scope="module")


@pytest.fixture(scope="module")
def env(programs, tmp_path_factory):
    env = environment(tmp_path_factory.mktemp("user"), programs)
    subprocess.run([*MUSTER, "up", "--nodes=2", "--gpus-per-node=2"], env=env, check=True)
    yield env
    subprocess.run([*MUSTER, "down", "--delete"], env=env, check=True)


@pytest.fixture(scope="module")
def admin(env):
    return Path(env["MUSTER_HOME"], "kubeconfig")


@shared
async def kubectl(admin):
    async with Client(kubeconfig.load([admin])) as client:
        kubectl = Kubectl(client, lab.NAMESPACE, None)
        await lab.set_up(kubectl)
        yield kubectl


@shared
async def address(kubectl, admin):
    """Of the administrator's dashboard."""
    async with lab.dashboard(admin) as address:
        yield address


@shared
async def browser():
    expect.set_options(timeout=PATIENCE * 1000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(**chromium.launch_options())
        yield browser
        await browser.close()


@fresh
async def page(browser):
    """The test fails if a script throws, or breaks the content security policy."""
    page, faults = await browser.new_page(timezone_id="Asia/Kolkata"), []
    await page.add_init_script(HURRY)
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    yield page
    await page.context.close()
    assert faults == []


@fresh
async def muster(env, tmp_path):
    shell = Shell(dict(env), tmp_path)
    yield shell
    await shell.close()
