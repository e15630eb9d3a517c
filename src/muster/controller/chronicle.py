"""Storing a job's life, and telling its user what has happened in it."""

import logging

from muster.controller.roll import Roll
from muster.controller.world import subject_of
from muster.controller.writer import Writer
from muster.core.life.state import Blame, Life
from muster.formats.made import MadeJob
from muster.kube.events import Events

log = logging.getLogger(__name__)

_GOOD_NEWS = ("Policy", "Completed")


class Chronicle:
    def __init__(self, writer: Writer, events: Events) -> None:
        self._writer = writer
        self._events = events

    async def store(self, roll: Roll, life: Life) -> None:
        job, before = roll.job, roll.stored
        await self._writer.patch(job, job.with_life(life, roll.now))
        for incident in (new for new in life.history if new.at == roll.now):
            reason = "Policy" if incident.blame is Blame.NOBODY else f"{incident.blame.value}Fault"
            subject = (incident.pod or job.KIND) + (f" on {incident.node}" if incident.node else "")
            self.say(job, reason, f"{subject}: {incident.cause}; muster {incident.action}")
        if life.message not in ("", before.message) and life.history == before.history:
            self.say(job, life.ending.value if life.ending else "PodsStuck", life.message)

    def say(self, job: MadeJob, reason: str, text: str) -> None:
        log.info("%s %s/%s: %s", job.KIND, job.metadata.namespace, job.metadata.name, text)
        self._events.emit(subject_of(job), reason, text, warning=reason not in _GOOD_NEWS)
