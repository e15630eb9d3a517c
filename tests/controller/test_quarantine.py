"""A fault of muster's own holds up only the job that brings it out.

The controller runs in the test's process here, so that a decision can be made to fail.
"""

import asyncio

import pytest

from muster.controller import config as controller_config
from muster.controller.runtime.leader import Leader
from muster.controller.state import quarantine
from muster.core.nomination.nominate import nominate
from muster.core.scheduler import cycle, rebuild
from muster.kube import kubeconfig
from muster.kube.client import Client
from tests.support.manifests import job, queue
from tests.support.volcano import task, vcjob


@pytest.fixture
async def leader(controller):
    async with Client(kubeconfig.load([controller.kubeconfig])) as client:
        leading = asyncio.create_task(Leader(controller_config.load(None, None)).lead(client))
        yield
        leading.cancel()
        with pytest.raises(asyncio.CancelledError):
            await leading


def fail_on_odd(cache, queue, gang, *rest, **options):
    if "odd" in gang.name:
        raise ZeroDivisionError
    return nominate(cache, queue, gang, *rest, **options)


async def test_a_waiting_job_is_quarantined_with_a_reason_and_tried_again(
    leader, kubectl, kubelets, monkeypatch
):
    monkeypatch.setattr(cycle, "nominate", fail_on_odd)
    await kubectl.create(*queue(), job("odd"), job("next"))
    await kubelets.running("next")
    assert "has set it aside" in await kubectl.waits("odd", "Backoff")

    monkeypatch.undo()
    await kubelets.finish("next")
    await kubelets.running("odd")


async def test_a_running_job_keeps_what_it_has(leader, kubectl, kubelets, monkeypatch, caplog):
    monkeypatch.setattr(quarantine, "FIRST_PAUSE", quarantine.LONGEST_PAUSE)
    monkeypatch.setattr(rebuild, "nominate", fail_on_odd)
    await kubectl.create(*queue(cpu=2), job("first"))
    await kubelets.running("first")
    await kubectl.create(vcjob("odd", task(replicas=2, minAvailable=1), minAvailable=1))
    await kubelets.running("odd")
    await kubelets.finish("first")

    await kubectl.create(job("next"))
    await kubelets.running("next")
    await kubelets.running("odd")
    assert caplog.text.count("starting over without") == 1
