"""Each target feeds a random input to a reader and the code behind it, which must not raise.

A file may be refused with a `BadField`. An object from the API server must always be read.
"""

import contextlib
import json
import logging
from datetime import UTC, datetime

import msgspec
import yaml

from muster import keys
from muster.api.documents import read_documents
from muster.api.errors import BadField
from muster.api.kueue.queues import LocalQueue
from muster.api.podspec.shape import PodShape
from muster.api.schema.ignored_fields import unknown_fields
from muster.cli import tables
from muster.controller import config as controller_config
from muster.controller.state.dry_runs import sample_pod
from muster.controller.state.informers import Informers
from muster.controller.state.nodes import NodeSync
from muster.controller.state.pod_shapes import PodShapes
from muster.controller.state.workloads import WorkloadSync
from muster.core.lifecycle import sync
from muster.core.lifecycle.state import ReplicaId
from muster.core.model.admission import Admission
from muster.core.model.gang import PodControl
from muster.core.workload.observed import Drift
from muster.integrations.interface import GenericJob
from muster.integrations.managed import pods as managed_pods
from muster.integrations.managed.job import ManagedJob
from muster.integrations.registry import JOB_KIND_BY_NAME
from muster.integrations.volcano.queue import Queue
from muster.integrations.workload import builder as workload_builder
from muster.simulate.trace import Limits, read_trace
from muster.view.jobs import VIEW_FAILED
from muster.view.queues import view_queue, view_volcano_queue
from muster.view.search import Lookup
from muster.web.cluster_cache import ClusterCache
from muster.web.view_cache import ViewCache
from tests.fuzz import inputs
from tests.support import manifests
from tests.support.file_check import check_file

NOW = 1_900_000_000.0
SETTINGS = {"waitForPodsReady": {"timeout": "5m"}, "planning": {"reserveAfter": "never"}}
_VALID = inputs.valid_objects()
_KINDS = {
    (kind.API_VERSION, kind.KIND): kind for kind in Informers(controller_config.Settings()).by_kind
} | JOB_KIND_BY_NAME
_BACKGROUND = [manifests.manifest("v1", "Namespace", "lab"), manifests.node("node")]
_BACKGROUND += manifests.queue("team", 8)


def _kind_of(manifest):
    return _KINDS[manifest["apiVersion"], manifest["kind"]]


class Cluster:
    """The caches of a controller and of a dashboard, with a node and a queue of 8 cpus."""

    def __init__(self):
        self.informers = Informers(controller_config.Settings())
        self.mirror = ClusterCache(None)
        self._version = 0
        self.board = ViewCache(self.mirror)
        for each in _BACKGROUND:
            self.store(_kind_of(each), each, each["metadata"]["name"])

    def store(self, kind, manifest, name):
        """With the part of its metadata that the API server sets."""
        self._version += 1
        namespace = "lab" if kind.NAMESPACED else ""
        own = manifest["metadata"] if isinstance(manifest["metadata"], dict) else {}
        meta = own | {"name": name, "namespace": namespace, "uid": f"{kind.KIND}-{name}"}
        meta |= {"resourceVersion": str(self._version), "creationTimestamp": inputs.DATES[0]}
        meta |= {"generation": 0}
        text = json.dumps(manifest | {"metadata": meta}, ensure_ascii=False)
        body = inputs.with_depth(text).encode(errors="replace")  # it stores no lone surrogate
        if kind in self.mirror.watches:
            self.mirror[kind].observe("ADDED", body)
        self.informers.by_kind[kind].observe("ADDED", body)
        stored = self.informers.by_kind[kind].get(namespace, name)
        assert stored is not None, "it has vanished"
        return stored


def synced(informers):
    """As with an API server that makes each pod as its template says."""
    shapes, due = PodShapes(lambda: NOW), []
    shapes.on_due = due.append
    for workload in informers.workloads.values():
        shapes.track(workload, informers.job(workload.job_uid))
    for key in due:
        _, uid = shapes[key].next_question()
        role = shapes.role_with(key, uid)
        (workload,) = informers.workloads_by_uid[uid]
        pod_set = next(each for each in workload.spec.pod_sets if each.name == role)
        msgspec.json.encode(sample_pod(workload, pod_set, informers.job(workload.job_uid)))
        shapes.record(key, uid, PodShape(pod_set.template.pod_spec()), NOW)
    return WorkloadSync(informers, shapes, lambda: NOW)


class _Raising(logging.Handler):
    """An informer logs what its listeners raise. This raises it again."""

    def emit(self, record):
        if record.exc_info:
            raise record.exc_info[1]


@contextlib.contextmanager
def _nothing_logged():
    log, handler = logging.getLogger("muster"), _Raising()
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


@_nothing_logged()
def stored_object(chance):
    """Its annotations and status too, and those of its Workload and of a pod of its."""
    cluster, valid = Cluster(), chance.choice(_VALID)
    kind, informers = _kind_of(valid), cluster.informers
    manifest = inputs.mutated(chance, valid, kind) if chance.random() < 0.8 else valid
    stored = cluster.store(kind, manifest, valid["metadata"]["name"])
    stored.ignored_fields()
    if isinstance(stored, GenericJob):
        _store_workload_and_pod(chance, cluster, stored)

    workloads = synced(informers)
    NodeSync(informers, workloads.scheduler.cache.cluster)
    workloads.scheduler.cache.cluster.sync()
    workloads.scheduler.schedule(NOW)
    if isinstance(stored, GenericJob):
        (workload,) = informers.workloads.values()
        want = workload_builder.desired(stored, workloads.pod_defaults)
        workload_builder.drift(want, workload, stored.POD_CONTROL, running=chance.random() < 0.5)
        assumed = (
            None
            if want.metadata.annotations.get(keys.INVALID)
            else workloads.scheduler.assumed_admission(workload.metadata.uid)
        )
        _run(stored, informers, assumed)
    _show(cluster.board)
    if isinstance(stored, LocalQueue | Queue):
        view = view_queue(stored, None) if kind is LocalQueue else view_volcano_queue(stored)
        tables.queue_row(view)


def _store_workload_and_pod(chance, cluster, job):
    made = json.loads(
        msgspec.json.encode(workload_builder.create(job, cluster.informers.read_pod_defaults()))
    )
    owners = made["metadata"]["ownerReferences"]
    marks = {"labels": {"kueue.x-k8s.io/podset": "worker"}, "annotations": {keys.RANK: "0"}}
    pod = manifests.manifest("v1", "Pod", "b", **marks, **manifests.template(nodeName="node"))
    for valid in (made, pod):
        kind = _kind_of(valid)
        manifest = inputs.mutated(chance, valid, kind) if chance.random() < 0.3 else valid
        if isinstance(manifest["metadata"], dict):
            manifest["metadata"]["ownerReferences"] = owners
        cluster.store(kind, manifest, valid["metadata"]["name"])


def _run(job: GenericJob, informers, assumed: Admission | None):
    writes = [job.progress().needs, job.stop(NOW)]
    if isinstance(job, ManagedJob):
        pods = [(managed_pods.replica_of(pod), pod) for pod in informers.pods.values()]
        present = {
            replica: managed_pods.read_pod_state(pod, "", None, False)
            for replica, pod in pods
            if replica
        }
        try:
            policy = job.policy()
        except BadField as error:
            state = sync.fail(job.state(), present, str(error), NOW)
        else:
            state = sync.next_state(
                job.state(), policy, present, None, informers.settings.recovery_config(), NOW
            )
        writes.append(job.with_state(state, NOW))
    elif assumed:
        writes.append(job.reset())
    if assumed and _matches_its_workload(job, informers):
        writes.append(job.start(assumed, {}, 1, NOW))
        if isinstance(job, ManagedJob):
            make = job.pod_builder(job.state())
            for each in (each for each in assumed.assignments if each.count):
                replica = ReplicaId(each.role, 0)
                own = msgspec.structs.replace(each, nodes={"node": 1})
                writes.append(managed_pods.complete(make(replica), job, "a", replica, 1, own, {}))
            writes += job.dependents(lambda: ("private", "public")) + job.discovery([0])
    msgspec.json.encode(writes)


def _matches_its_workload(job, informers):
    want = workload_builder.desired(job, informers.read_pod_defaults())
    (have,) = informers.workloads.values()
    return workload_builder.drift(want, have, PodControl.SUSPENDED, running=False) is Drift.NONE


def _show(board):
    shown = [board.overview(NOW), board.queue_names()]
    for uid, each in board.summaries().items():
        assert VIEW_FAILED not in (each.row.job.reason or ""), each.row.job.reason
        shown.append(board.job_detail(Lookup(uid=uid), NOW))
        tables.job_row(each.row.job, datetime.fromtimestamp(NOW, UTC))
    msgspec.json.encode(shown)


def manifest_file(chance):
    valid = chance.choice(_VALID)
    if chance.random() < 0.5:
        data = json.dumps(inputs.mutated(chance, valid, _kind_of(valid))).encode()
    else:
        data = chance.choice(sorted(inputs.EXAMPLES.glob("*.yaml"))).read_bytes()
    check_manifests(inputs.garbled(chance, data) if chance.random() < 0.6 else data)


def check_manifests(data):
    msgspec.json.encode(check_file(data, "file"))


def settings_file(chance):
    data = yaml.safe_dump(inputs.mutated(chance, SETTINGS, controller_config.Settings)).encode()
    read_settings(inputs.garbled(chance, data) if chance.random() < 0.3 else data)


def read_settings(data):
    with contextlib.suppress(BadField):
        for document in read_documents(data, "file"):
            unknown_fields(controller_config.Settings, document.body)
            controller_config.parse(document.body)


def trace_file(chance):
    lines = (inputs.EXAMPLES / "trace.csv").read_bytes().splitlines(keepends=True)
    read_jobs(inputs.garbled(chance, b"".join(lines[:4])))


def read_jobs(data):
    with contextlib.suppress(BadField):
        msgspec.json.encode([job.limited(Limits.POWER_OF_TWO) for job in read_trace(data, "file")])


TARGETS = {
    each.__name__: each for each in (stored_object, manifest_file, settings_file, trace_file)
}
