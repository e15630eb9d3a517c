"""The controller's configuration file. Where Kueue has the same setting, it has the same name."""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from muster import defaults
from muster.api.devices.mappings import DeviceClassMapping, read_mappings
from muster.api.documents import read_documents
from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration
from muster.api.k8s.meta import Json, Model
from muster.api.schema.ignored_fields import unknown_fields, warning
from muster.api.timing import parse_duration_or_never
from muster.core.lifecycle.policy import RecoveryConfig
from muster.core.model.past_usage import AdmissionFairSharing
from muster.core.model.queues import FairSharing, QueueConfig, Timing
from muster.core.workload.observed import Timeouts
from muster.integrations.clearml.controllers import config as clearml_config
from muster.integrations.clearml.controllers import connection
from muster.integrations.clearml.settings import BridgeConfig, ClearmlSettings

log = logging.getLogger(__name__)

KUEUES_GROUP = "config.kueue.x-k8s.io"
_STRATEGIES = {
    "LessThanOrEqualToFinalShare": FairSharing.AT_MOST_FINAL,
    "LessThanInitialShare": FairSharing.BELOW_INITIAL,
}
_Strategy = Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
_Natural = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class Requeuing(Model):
    backoff_base_seconds: _Natural = defaults.FIRST_BACKOFF
    backoff_max_seconds: _Natural = defaults.LONGEST_BACKOFF
    backoff_limit_count: _Natural | None = None


class WaitForPodsReady(Model):
    enable: bool = True
    timeout: str = f"{defaults.PODS_READY_TIMEOUT}s"
    recovery_timeout: str | None = None
    requeuing_strategy: Requeuing = field(default_factory=Requeuing)


class Sharing(Model):
    enable: bool = True
    preemption_strategies: tuple[_Strategy, ...] = ()


class UsageSharing(Model):
    usage_half_life_time: str = f"{defaults.USAGE_HALF_LIFE}s"
    usage_sampling_interval: str = f"{defaults.USAGE_SAMPLING_INTERVAL}s"
    resource_weights: dict[str, Annotated[float, Meta(ge=0, le=1e30)]] = field(default_factory=dict)

    def read(self) -> AdmissionFairSharing:
        """Each sample costs writes, and their times are in whole seconds, so one is the least."""
        name = "admissionFairSharing.usageSamplingInterval"
        if not (interval := parse_duration(self.usage_sampling_interval, name)):
            raise BadField(f"{name} is zero; write how often to count usage, such as 5m")
        half_life = parse_duration(
            self.usage_half_life_time, "admissionFairSharing.usageHalfLifeTime"
        )
        return AdmissionFairSharing(half_life, max(interval, 1), self.resource_weights)


class ResourceSettings(Model):
    exclude_resource_prefixes: tuple[str, ...] = ()
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()


class Placement(Model):
    mode: Literal["nodes", "quota-only"] = "nodes"
    bind_timeout: str = f"{defaults.BIND_TIMEOUT}s"
    scale_up_timeout: str = f"{defaults.SCALE_UP_TIMEOUT}s"
    cross_namespace_anti_affinity: tuple[str, ...] = ()


class Recovery(Model):
    lost_node_timeout: str = f"{defaults.LOST_NODE_TIMEOUT}s"
    broken_manifest_timeout: str = f"{defaults.BROKEN_MANIFEST_TIMEOUT}s"
    max_disruptions: _Natural = defaults.MAX_DISRUPTIONS
    crash_loop_limit: _Natural = defaults.CRASH_LOOP_LIMIT


class Planning(Model):
    reserve_after: str = f"{defaults.RESERVE_AFTER}s"
    min_run_time: str = f"{defaults.MIN_RUN_TIME}s"
    assumed_run_time: str = f"{defaults.ASSUMED_RUN_TIME}s"


class HistorySettings(Model):
    retention: str = f"{defaults.RETENTION}s"


class LeaderElection(Model):
    resource_namespace: str = defaults.LEASE_NAMESPACE
    lease_duration: str = f"{defaults.LEASE_DURATION}s"


class Settings(Model):
    api_version: str = ""
    kind: str = ""
    wait_for_pods_ready: WaitForPodsReady = field(default_factory=WaitForPodsReady)
    fair_sharing: Sharing | None = None
    admission_fair_sharing: UsageSharing = field(default_factory=UsageSharing)
    resources: ResourceSettings = field(default_factory=ResourceSettings)
    leader_election: LeaderElection = field(default_factory=LeaderElection)
    placement: Placement = field(default_factory=Placement)
    planning: Planning = field(default_factory=Planning)
    recovery: Recovery = field(default_factory=Recovery)
    history: HistorySettings = field(default_factory=HistorySettings)
    clearml: ClearmlSettings = field(default_factory=ClearmlSettings)
    serve_visibility_api: bool = field(default=True, name="serveVisibilityAPI")
    ownerless_eviction_timeout: str = f"{defaults.OWNERLESS_EVICTION_TIMEOUT}s"
    max_termination_grace_period: str = f"{defaults.MAX_TERMINATION_GRACE_PERIOD}s"

    def timeouts(self) -> Timeouts:
        ready, requeuing = self.wait_for_pods_ready, self.wait_for_pods_ready.requeuing_strategy

        def deadline(text: str, name: str) -> float:
            seconds = parse_duration(text, f"waitForPodsReady.{name}")
            return seconds if seconds and ready.enable else math.inf

        bind_timeout = parse_duration(self.placement.bind_timeout, "placement.bindTimeout")
        return Timeouts(
            to_start=deadline(ready.timeout, "timeout"),
            to_recover=deadline(ready.recovery_timeout or ready.timeout, "recoveryTimeout"),
            to_bind=bind_timeout or math.inf,
            to_scale_up=self._scale_up_timeout(),
            first_backoff=requeuing.backoff_base_seconds,
            longest_backoff=requeuing.backoff_max_seconds,
            max_requeues=requeuing.backoff_limit_count,
            to_leave=parse_duration(self.ownerless_eviction_timeout, "ownerlessEvictionTimeout"),
        )

    def _scale_up_timeout(self) -> float:
        name = "placement.scaleUpTimeout"
        if not (seconds := parse_duration(self.placement.scale_up_timeout, name)):
            raise BadField(f"{name} is zero; write how long a new node may take, such as 15m")
        return seconds

    def longest_grace(self) -> float:
        return parse_duration_or_never(
            self.max_termination_grace_period, "maxTerminationGracePeriod"
        )

    def recovery_config(self) -> RecoveryConfig:
        recovery = self.recovery
        return RecoveryConfig(
            parse_duration(recovery.lost_node_timeout, "recovery.lostNodeTimeout"),
            parse_duration(recovery.broken_manifest_timeout, "recovery.brokenManifestTimeout"),
            disruptions=recovery.max_disruptions,
            crash_loop=recovery.crash_loop_limit,
        )

    def queue_config(self) -> QueueConfig:
        """The part of the queue config that comes from this file, and not from any object."""
        return QueueConfig(
            fair_sharing=self.fair_sharing_rules(),
            admission_fair_sharing=self.admission_fair_sharing.read(),
            uncharged=self.resources.exclude_resource_prefixes,
            quota_only=self.placement.mode == "quota-only",
            assumed_run_time=parse_duration(
                self.planning.assumed_run_time, "planning.assumedRunTime"
            ),
        )

    def device_class_mappings(self) -> dict[str, str]:
        return read_mappings(self.resources.device_class_mappings)

    def timing(self) -> Timing:
        return Timing(
            parse_duration_or_never(self.planning.reserve_after, "planning.reserveAfter"),
            parse_duration(self.planning.min_run_time, "planning.minRunTime"),
        )

    def fair_sharing_rules(self) -> tuple[FairSharing, ...]:
        if self.fair_sharing is None or not self.fair_sharing.enable:
            return ()
        names = self.fair_sharing.preemption_strategies or _STRATEGIES
        return tuple(_STRATEGIES[name] for name in names)

    def retention(self) -> float:
        name = "history.retention"
        if not (seconds := parse_duration_or_never(self.history.retention, name)):
            raise BadField(f"{name} is zero; write how long to keep a deleted job, or never")
        return seconds

    def lease_seconds(self) -> int:
        seconds = parse_duration(
            self.leader_election.lease_duration, "leaderElection.leaseDuration"
        )
        if seconds < 2:
            raise BadField("leaderElection.leaseDuration is too short; write 2s or more")
        return int(seconds)


def load(path: Path | None, placement: str | None = None) -> Settings:
    """Raises `BadField` for anything that is wrong. `placement` overrides the file."""
    settings = _read(path) if path else Settings()
    match placement:
        case "nodes" | "quota-only":
            settings.placement.mode = placement
        case str():
            raise BadField(f"--placement is {placement!r}; write nodes or quota-only")
    return settings


def load_clearml(
    settings: Settings, path: Path | None, queues: Sequence[str] = (), template: Path | None = None
) -> tuple[BridgeConfig, connection.Connection] | None:
    """The ClearML bridge's configuration, if the file at `path` or the flags name a queue."""
    folder = path.parent if path else Path()
    max_disruptions = settings.recovery.max_disruptions
    config = clearml_config.load(settings.clearml, folder, queues, template, max_disruptions)
    return (config, connection.find(os.environ, Path.home())) if config else None


def parse(body: Json) -> Settings:
    """Raises `BadField` for a value that cannot be used, and passes over unknown keys."""
    try:
        settings = msgspec.convert(body, Settings)
    except msgspec.ValidationError as error:
        raise BadField(str(error)) from None
    # Each of these parses some durations, so a bad one is reported now and not by a leader.
    settings.timeouts()
    settings.longest_grace()
    settings.recovery_config()
    settings.queue_config()
    settings.timing()
    settings.device_class_mappings()
    settings.retention()
    settings.lease_seconds()
    return settings


def _read(path: Path) -> Settings:
    try:
        documents = read_documents(path.read_bytes(), str(path))
    except OSError as error:
        raise BadField(f"cannot read {path}: {error.strerror}") from None
    if len(documents) > 1:
        raise BadField(f"{path}:{documents[1].line}: a second document; keep only one")
    body = documents[0].body if documents else {}
    try:
        settings = parse(body)
    except BadField as error:
        raise BadField(f"{path}: {error}") from None
    if unknown := unknown_fields(Settings, body):
        # Kueue's own file has many keys that only Kueue reads. In muster's, one is a typo.
        if not settings.api_version.startswith(f"{KUEUES_GROUP}/"):
            raise BadField(f"{path}: {warning(unknown)}")
        log.warning("%s: muster does not act on %s", path, ", ".join(unknown))
    return settings
