"""Keeping what muster has set on a queued Job when its manifest is applied again.

A field that the update sets back to what its user first wrote keeps its stored value. Any other
edit passes unchanged, and Kubernetes' rules and muster's admission policies then judge it.
"""

from collections.abc import Iterator

from muster import keys
from muster.api.k8s.admission_review import Mutation, add
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import DEFAULT_SCHEDULER
from muster.api.podspec.inject import INJECTED_FIELDS
from muster.integrations.batch import job as batch
from muster.integrations.suspended.webhook import keep, kept_as_it_is, kept_metadata

KEPT_SIZE = "this Job was admitted with fewer pods, and keeps that size until it starts again"


def at_update(old: batch.Job, new: batch.Job, *, volcano_runs: bool) -> Mutation:
    is_replaced = new.metadata.creation_timestamp is None  # only a PUT of a manifest lacks it
    named = old if is_replaced and not new.queue_name() else new
    is_queued = bool(named.queue_label() if volcano_runs else named.queue_name())
    was_started = keys.UNDO in old.metadata.annotations
    if old.other_manager() or not (is_queued or was_started):
        return Mutation([])
    changes, warnings = [*_set_at_creation(old, new), *_template(old, new)], []
    if is_replaced:
        changes += kept_metadata(old, new)
    if new.spec.suspend != old.spec.suspend and (was_started or old.spec.suspend):
        changes.append(add("/spec/suspend", old.spec.suspend))
        warnings.append(kept_as_it_is(old.KIND, suspended=old.spec.suspend))
    if sizes := list(_sizes(old, new)):
        changes += sizes
        warnings.append(KEPT_SIZE)
    return Mutation(changes, warnings)


def _set_at_creation(old: batch.Job, new: batch.Job) -> Iterator[Json]:
    before, after = old.spec, new.spec
    schedulers = [each.template.whole_spec().get("schedulerName") for each in (before, after)]
    if schedulers == [DEFAULT_SCHEDULER, "volcano"]:
        yield add("/spec/template/spec/schedulerName", DEFAULT_SCHEDULER)
    if before.pod_failure_policy == batch.IGNORE_DISRUPTIONS and not after.pod_failure_policy:
        yield add("/spec/podFailurePolicy", batch.IGNORE_DISRUPTIONS)
    if batch.REPLACE_WHEN == before.pod_replacement_policy != after.pod_replacement_policy:
        yield add("/spec/podReplacementPolicy", batch.REPLACE_WHEN)


def _template(old: batch.Job, new: batch.Job) -> Iterator[Json]:
    stored, given = old.spec.template, new.spec.template
    yield from keep(
        "/spec/template/metadata/labels",
        stored.metadata.labels,
        given.metadata.labels,
        *old.added_labels(),
    )
    specs = [each.whole_spec() for each in (stored, old.as_written().template, given)]
    for name in INJECTED_FIELDS:
        before, written, after = (spec.get(name) for spec in specs)
        if before != after and _only_reverts(before, written, after):
            yield add(f"/spec/template/spec/{name}", before)


def _only_reverts(stored: object, written: object, given: object) -> bool:
    """Whether each part of `given` is as stored or as first written. An apply merges the two."""
    if isinstance(stored, dict) and isinstance(written, dict) and isinstance(given, dict):
        names = {*stored, *written, *given}
        return all(_only_reverts(stored.get(n), written.get(n), given.get(n)) for n in names)
    return given in (stored, written)


def _sizes(old: batch.Job, new: batch.Job) -> Iterator[Json]:
    for name in ("parallelism", "completions"):
        stored, written, given = (getattr(s, name) for s in (old.spec, old.as_written(), new.spec))
        if given == written != stored:
            yield add(f"/spec/{name}", stored)
