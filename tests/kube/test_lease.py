import asyncio
import contextlib

import pytest

from muster.kube import lease
from muster.kube.errors import NotLeader
from muster.kube.lease import Election
from muster.kube.resource import LEASES, Json, Key
from tests.kube.harness import Maps, running
from tests.support.waiting import until

SHORT = 3
RENEWS_SOON = 9
OUTLASTS_THE_TEST = 3600


class Candidate:
    def __init__(self, race, client, name, duration):
        self.election = Election(client, race.key, name, duration)
        self.clients = []  # one for each leader session
        self.leading = False
        self._race = race

    async def lead(self, client):
        self._race.sessions.append(
            [other.election.seconds_left() > 0 for other in self._race.field]
        )
        self.clients.append(client)
        self.leading = True
        try:
            await asyncio.Future()
        finally:
            self.leading = False

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])


class Race:
    def __init__(self, direct, namespace, stack):
        self.key = Key(namespace, "leader")
        self.field = []
        self.sessions = []  # who was allowed to write at the start of each
        self._direct = direct
        self._stack = stack

    async def enter(self, client, name, duration):
        candidate = Candidate(self, client, name, duration)
        self.field.append(candidate)
        run = running(candidate.election.run(candidate.lead))
        candidate.task = await self._stack.enter_async_context(run)
        return candidate

    async def leader(self, client, name, duration):
        candidate = await self.enter(client, name, duration)
        await until(lambda: candidate.leading)
        return candidate

    async def lease(self):
        return await self._direct.get(LEASES, self.key, Json)

    async def edit(self, **spec):
        await self._direct.patch(LEASES, self.key, {"spec": spec})


@pytest.fixture
async def race(direct, namespace, client):
    """Every test ends by showing that no session began while another candidate could write."""
    async with contextlib.AsyncExitStack() as stack:
        race = Race(direct, namespace, stack)
        yield race
    assert all(sum(writers) <= 1 for writers in race.sessions)


async def assert_fenced(client, namespace):
    with pytest.raises(NotLeader):
        await Maps(client, namespace).create("late")


async def test_one_leads_and_each_hands_over_at_once(race, client, proxy, namespace):
    with proxy.hold_requests("POST") as claims:
        standing = [await race.enter(client, name, OUTLASTS_THE_TEST) for name in "abc"]
        await claims.struck(3)
    while standing:
        [leader] = await until(lambda: [one for one in standing if one.leading])
        await Maps(leader.clients[0], namespace).create(f"term-{len(standing)}")
        standing.remove(leader)
        await leader.stop()
        await assert_fenced(leader.clients[0], namespace)
    spec = (await race.lease())["spec"]
    assert (len(race.sessions), spec["leaseTransitions"], spec.get("holderIdentity")) == (
        3,
        2,
        None,
    )


async def test_a_leader_that_is_cut_off_stops_first(race, client, direct, proxy, namespace):
    first = await race.leader(client, "a", SHORT)
    second = await race.enter(direct, "b", OUTLASTS_THE_TEST)
    with proxy.hold_requests():
        proxy.go_silent()
        await until(lambda: second.leading)
        assert race.sessions[-1] == [False, True]
        await assert_fenced(first.clients[-1], namespace)
        await until(lambda: not first.leading)
    assert not proxy.writes("configmaps")

    await second.stop()
    await until(lambda: first.leading)
    await assert_fenced(first.clients[0], namespace)


async def test_a_frozen_leader_cannot_write_on_waking(race, client, namespace, monkeypatch):
    leader = await race.leader(client, "a", OUTLASTS_THE_TEST)
    later = lease._now() + OUTLASTS_THE_TEST
    monkeypatch.setattr(lease, "_now", lambda: later)
    assert leader.leading
    await assert_fenced(leader.clients[0], namespace)


async def test_a_deposed_leader_stops_at_once(race, client, namespace):
    leader = await race.leader(client, "a", OUTLASTS_THE_TEST)
    await race.edit(holderIdentity="usurper")
    await until(lambda: not leader.leading)
    await assert_fenced(leader.clients[0], namespace)
    await leader.stop()
    assert (await race.lease())["spec"]["holderIdentity"] == "usurper"


async def test_a_late_reply_does_not_bring_a_leader_back(race, client, proxy):
    with proxy.hold_replies("POST") as claim:
        candidate = await race.enter(client, "a", RENEWS_SOON)
        await claim.struck()
        await race.edit(holderIdentity="usurper", leaseDurationSeconds=1)
        await until(lambda: candidate.election._held_by_other_for() > 0)
    await until(lambda: candidate.leading)
    assert (await race.lease())["spec"]["holderIdentity"] == "a"


@pytest.mark.parametrize("watch_lags", [False, True])
async def test_a_lost_renewal_reply_costs_no_session(race, client, proxy, watch_lags):
    leader = await race.leader(client, "a", RENEWS_SOON)
    if watch_lags:
        proxy.hold_watches()
    proxy.drop_reply("PUT")
    await until(lambda: [seen.status for seen in proxy.seen("PUT")].count(200) == 2)
    if watch_lags:
        assert [seen.status for seen in proxy.seen("PUT")] == [200, 409, 200]
    assert (leader.leading, len(race.sessions)) == (True, 1)


@pytest.mark.parametrize("watch_lags", [False, True])
async def test_the_leader_puts_a_deleted_lease_back(race, client, direct, proxy, watch_lags):
    leader = await race.leader(client, "a", RENEWS_SOON if watch_lags else OUTLASTS_THE_TEST)
    standby = await race.enter(direct, "b", SHORT)
    await until(lambda: standby.election._held_by_other_for() > 0)
    if watch_lags:
        proxy.hold_watches()
    await direct.delete(LEASES, race.key)
    [restored] = await until(lambda: direct.list(LEASES, Json, race.key.namespace))
    assert restored["spec"]["holderIdentity"] == "a"
    assert (leader.leading, len(race.sessions)) == (True, 1)


async def test_a_deleted_lease_still_protects_its_holder(race, client, direct, proxy):
    await race.leader(client, "a", SHORT)
    standby = await race.enter(direct, "b", 1)
    await until(lambda: standby.election._held_by_other_for() > 0)
    with proxy.hold_requests():
        proxy.go_silent()
        await direct.delete(LEASES, race.key)
        await until(lambda: standby.clients)
        assert not race.sessions[-1][0]
        await race.field[0].stop()


async def test_a_claim_states_its_own_duration_and_keeps_labels(race, client, direct):
    metadata = {"name": race.key.name, "labels": {"team": "x"}}
    spec = {"holderIdentity": "a", "leaseDurationSeconds": 1}
    await direct.create(LEASES, race.key.namespace, {"metadata": metadata, "spec": spec})
    await race.leader(client, "a", OUTLASTS_THE_TEST)
    held = await race.lease()
    assert held["spec"]["leaseDurationSeconds"] == OUTLASTS_THE_TEST
    assert held["metadata"]["labels"] == {"team": "x"}


async def test_resigning_outlasts_a_conflict(race, client, proxy):
    leader = await race.leader(client, "a", OUTLASTS_THE_TEST)
    with proxy.hold_requests("PUT") as resignation:
        leader.task.cancel()
        await resignation.struck()
        await race.edit(renewTime="2030-01-01T00:00:00.000000Z")
    await asyncio.wait([leader.task])
    assert "holderIdentity" not in (await race.lease())["spec"]


async def test_a_leader_that_fails_gives_up_the_lease(race, client):
    async def fail(client):
        raise ZeroDivisionError

    with pytest.raises(ExceptionGroup) as caught:
        await Election(client, race.key, "a", OUTLASTS_THE_TEST).run(fail)
    assert caught.group_contains(ZeroDivisionError)
    assert "holderIdentity" not in (await race.lease())["spec"]
