"""All that is known of one job, in words and in JSON."""

import contextlib
import shlex
from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec.structs import asdict

from muster.api.errors import BadField
from muster.api.k8s.meta import Json, reader, seconds
from muster.api.kueue.attempts import Attempt
from muster.cli.submit.payload import without_launcher
from muster.cli.tables import Row, amount
from muster.core.model.gpus import HOUR
from muster.history.changes import UNKNOWN_WAIT
from muster.history.records import JobRecord
from muster.integrations.registry import JOB_KIND_BY_NAME
from muster.integrations.trainer.job import TrainJob
from muster.view.phrases import moment, span


class Program(msgspec.Struct):
    """What one container runs."""

    name: str = ""
    image: str = ""
    command: list[str] = []
    args: list[str] = []

    def as_typed(self) -> str:
        """Kubernetes turns `$$` into `$`."""
        words = without_launcher([*self.command, *self.args])
        return shlex.join(word.replace("$$", "$") for word in words)


class _Spec(msgspec.Struct):
    containers: list[Program] = []


def facts(record: JobRecord, now: float, domains: str = "") -> Iterator[tuple[str, str]]:
    """Each label and its text. What does not apply to the job is left out."""
    job = record.job

    def when(at: datetime | None) -> str:
        return moment(min(seconds(at), now), now) if at else ""

    charged = record.cluster_queue not in ("", job.queue)
    requests = (f"{name}={amount(name, value)}" for name, value in job.requests.items())
    waits = sorted(record.waits.items(), key=lambda wait: -wait[1])
    parts = ", ".join(f"{span(time)} {code}" for code, time in waits if code != UNKNOWN_WAIT)
    found = [
        ("Job", f"{job.handle}, in namespace {job.namespace}"),
        ("UID", job.uid),
        ("User", job.user),
        ("State", ": ".join(filter(None, (job.state, job.reason)))),
        ("Cause", job.cause and job.cause.words),
        ("Exit code", job.ended and str(job.exit_code)),
        ("Queue", job.queue and job.queue + f", charged to {record.cluster_queue}" * charged),
        ("Priority", str(record.priority)),
        *_programs(record),
        ("Requests", ", ".join(requests)),
        ("Domains", domains),
        ("Submitted", when(job.created_at)),
        ("Finished", when(job.finished_at)),
        ("Deleted", when(record.deleted_at)),
        ("Waited", span(sum(record.waits.values())) + f" ({parts})" * bool(parts)),
        ("Time used", span(job.time_used)),
        ("Time limit", job.run_time and span(job.run_time)),
        ("GPU-hours", f"{record.gpu_hours(now):.2f}"),
    ]
    return ((label, text) for label, text in found if text)


def _programs(record: JobRecord) -> Iterator[tuple[str, str]]:
    kind = JOB_KIND_BY_NAME.get((record.job.api_version, record.job.kind))
    if not (kind and record.manifest):
        return
    with contextlib.suppress(BadField, msgspec.DecodeError):  # then its state says what is wrong
        job = reader(kind)(msgspec.json.encode(record.manifest))
        if isinstance(job, TrainJob):  # a manifest has no snapshot of the runtime
            trainer = msgspec.convert(msgspec.to_builtins(job.spec.trainer), Program)
            yield "Runtime", job.spec.runtime_ref.name
            yield from (("Image", trainer.image), ("Command", trainer.as_typed()))
        for role in job.pod_sets():
            for each in msgspec.json.decode(role.template.spec, type=_Spec).containers:
                yield "Pods", f"{role.count} of {role.name}, with the image {each.image}"
                yield "Command", each.as_typed()


def attempt_row(attempt: Attempt, now: float) -> Row:
    admitted = attempt.admitted_at
    return {
        "ATTEMPT": str(attempt.number),
        "ADMITTED (UTC)": f"{admitted:%Y-%m-%d %H:%M:%S}" if admitted else "-",
        "TIME": span(attempt.seconds(now)),
        "GPU-HOURS": f"{attempt.gpu_seconds(now) / HOUR:.2f}",
        "CAUSE": attempt.cause or "-",
        "REASON": attempt.reason,
    }


def as_json(record: JobRecord, now: float) -> Json:
    """Every field is present, though a stored attempt leaves out those that are empty."""
    attempts = [
        _whole(each) | {"gpuHours": each.gpu_seconds(now) / HOUR} for each in record.attempts
    ]
    return _whole(record) | {"attempts": attempts, "gpuHours": record.gpu_hours(now)}


def _whole(value: msgspec.Struct) -> Json:
    fields = zip(value.__struct_encode_fields__, asdict(value).values(), strict=True)
    return {name: _whole(v) if isinstance(v, msgspec.Struct) else v for name, v in fields}
