import asyncio
from types import SimpleNamespace

import msgspec
import pytest

from muster.api.k8s.pod import Pod
from muster.controller import config as controller_config
from muster.controller.state.informers import Informers
from muster.controller.state.writer import Writer
from muster.kube.errors import LostReply, NotFound
from muster.kube.resource import Key
from tests.faults.model.loop import VirtualLoop


@pytest.mark.parametrize("late", [0, 0.1, 1.9])
def test_a_pod_that_lands_after_its_reply_was_lost_is_known_before_the_next_operation(late):
    informers, stored = Informers(controller_config.parse({})), []
    pod = {"metadata": {"namespace": "lab", "name": "p", "uid": "1", "resourceVersion": "7"}}

    async def create(*_):
        asyncio.get_running_loop().call_later(late, stored.append, msgspec.json.encode(pod))
        raise LostReply("the connection broke")

    async def get(*_):
        if not stored:
            raise NotFound(404, "NotFound", 'pods "p" not found')
        return stored[0]

    writer = Writer(SimpleNamespace(create=create, get=get), informers)
    with asyncio.Runner(loop_factory=VirtualLoop) as runner, pytest.raises(LostReply):
        runner.run(writer.create(Pod, Key("lab", "p"), pod))
    assert informers.pods.get("lab", "p").metadata.uid == "1"
