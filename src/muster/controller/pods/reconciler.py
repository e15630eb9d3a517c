"""The next move for a job whose pods muster makes."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from muster.controller.operation import Move
from muster.controller.pods.create import Hiring
from muster.controller.pods.dependents import Fixtures
from muster.controller.pods.observe import Roll, RollCall
from muster.controller.pods.status import Chronicle
from muster.controller.state.informers import World
from muster.controller.state.writer import Writer
from muster.core.lifecycle import desired_pods
from muster.core.lifecycle.policy import Cleanup
from muster.core.lifecycle.state import Phase
from muster.kube.parallel import each


class Crews:
    def __init__(
        self,
        world: World,
        roll_call: RollCall,
        writer: Writer,
        dependents: Fixtures,
        chronicle: Chronicle,
        clock: Callable[[], float],
    ) -> None:
        self.roll_call = roll_call
        self._writer = writer
        self._dependents = dependents
        self._chronicle = chronicle
        self._hiring = Hiring(world, writer, dependents, chronicle, clock)
        self._recovery = world.settings.patience()

    def news(self, roll: Roll, *, has_entry: bool) -> Move | None:
        """What has happened is stored before anything is done about it. Mere counts can wait.

        So does the first status, for the entry: a job's place in line is by its resourceVersion.
        """
        same = replace(roll.life, pod_counts=roll.stored.pod_counts) == roll.stored
        if same and (roll.job.status.muster.phase or not has_entry):
            return None
        return Move("UpdateStatus", partial(self._chronicle.store, roll, roll.life))

    def work(self, roll: Roll) -> Move | float:
        """Or, with nothing to do, when to look again."""
        state, policy = roll.stored, roll.rules
        doomed = [roll.pods[replica] for replica in sorted(state.to_delete) if replica in roll.pods]
        doomed += () if state.started else roll.seatless
        if leaving := [pod for pod in doomed if not pod.metadata.deleting]:
            return Move("DeletePods", partial(each, leaving, self._writer.dismiss))
        if roll.now >= desired_pods.expires_at(state, policy):
            return Move("DeleteJob", partial(self._writer.delete, roll.job))
        if state.phase is Phase.ENDED and state.dependents and policy.cleanup is not Cleanup.NONE:
            return Move("RemoveFixtures", partial(self._tidy, roll))
        if isinstance(hiring := self._hiring.plan(roll), Move):
            return hiring
        if roll.life != state or roll.job.is_outdated(roll.now):
            return Move("UpdateCounts", partial(self._chronicle.store, roll, roll.life), chore=True)
        return min(
            hiring, desired_pods.due_at(state, policy, roll.members, self._recovery, roll.now)
        )

    async def _tidy(self, roll: Roll) -> None:
        if roll.rules.roles:
            await self._dependents.remove(roll.job)
        await self._chronicle.store(roll, replace(roll.life, dependents=""))
