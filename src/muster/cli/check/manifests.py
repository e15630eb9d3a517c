"""Checking one file: first what the API server would reject, then what the controller would."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import cache

import msgspec

from muster.api.documents import BadDocument, LineIndex, Path, read_documents
from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Object, reader
from muster.api.schema import crd, ignored_fields, validate
from muster.cli.check import devices, labels, parents, pods, validation
from muster.cli.check.findings import Diagnostic, Finding, path_of, title
from muster.cli.check.references import Sources
from muster.cli.submit.manifest import header_error
from muster.controller import config as controller_config
from muster.controller.config import KUEUES_GROUP
from muster.integrations.batch import job as batch
from muster.integrations.composed.job import ComposedJob
from muster.integrations.registry import DEFINED_KINDS, JOB_KIND_BY_NAME, LABELLED_PARENTS
from muster.migration.plan.dependencies import Scope, dependencies

_KINDS = {(kind.group(), kind.KIND): kind for kind in DEFINED_KINDS}
_GROUPS = {group for group, _ in _KINDS}
_QUEUED_BY_LABEL = {*LABELLED_PARENTS, ("v1", "Pod")}
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_DEVICE_KINDS = {(kind.API_VERSION, kind.KIND): kind for kind in devices.KINDS}
_GENERATED = "xxxxx"
_schema = cache(crd.schema_of)


class File:
    """It is read first and checked later, since it may need an object of another file."""

    def __init__(self, data: bytes, source: str) -> None:
        self._source, self._places = source, LineIndex()
        self._errors = list[Finding]()
        try:
            self._documents = read_documents(data, source, self._places)
        except BadDocument as error:
            self._documents = []
            self._errors.append(Finding("error", error.problem, source, error.line))
        bodies = [document.body for document in self._documents]
        jobs = pods.composed_jobs(bodies)
        self._manifests = [_Manifest(body, jobs.get(n)) for n, body in enumerate(bodies)]
        self.objects = [each.stored for each in self._manifests if each.stored]
        self.known = [each.is_known for each in self._manifests]  # whether muster knows its kind
        self.mappings = _mappings_in(bodies)
        self.is_empty = not (self._documents or self._errors)

    def findings(self, sources: Sources) -> list[Finding]:
        context, findings = validation.Context(self.objects, sources=sources), list(self._errors)
        for document, manifest in zip(self._documents, self._manifests, strict=True):
            for diagnostic in dict.fromkeys(manifest.diagnostics(context)):
                path = path_of(diagnostic, document.body)
                where = self._source, self._places.line_of(document, path), title(document.body)
                field = validate.format_path(path) or None
                findings.append(Finding(diagnostic.severity, diagnostic.text, *where, field))
        return sorted(findings, key=lambda finding: finding.line or 0)


def sources_of(files: Sequence[File]) -> Sources:
    mappings = next((file.mappings for file in files if file.mappings is not None), None)
    objects = (stored for file in files for stored in file.objects)
    return Sources(objects, in_files=True, mappings=mappings)


class _Manifest:
    """One document, with what the API server would say of it and what it would store."""

    def __init__(self, body: Json, composed: ComposedJob | None = None) -> None:
        self.stored: Object | None = None
        self._template_path: Path = ()  # where `stored` is in a CronJob
        group = str(body.get("apiVersion")).rpartition("/")[0]
        if composed and not header_error(body):  # it is a Pod of that job
            self.stored, self._api_errors = composed, list(pods.miscounted(composed))
        else:
            self._api_errors = list(self._validate(body, group))
        is_ours = (group, str(body.get("kind"))) in _KINDS or group == KUEUES_GROUP
        may_be_queued = (str(body.get("apiVersion")), str(body.get("kind"))) in _QUEUED_BY_LABEL
        self.is_known = is_ours or may_be_queued or self.stored is not None
        if not header_error(body) and not _wrong_case(body):
            self._add_dependencies(body)

    def diagnostics(self, context: validation.Context) -> Iterator[Diagnostic]:
        yield from self._api_errors
        for diagnostic in validation.diagnose(self.stored, context) if self.stored else ():
            yield diagnostic._replace(
                path=diagnostic.path and (*self._template_path, *diagnostic.path)
            )

    def _add_dependencies(self, body: Json) -> None:
        """Report what needs an incumbent's controller, in place of any warning on that field."""
        found = {d.path: d.text for d in dependencies(body, Scope(), stored=False)}
        self._api_errors = [
            *(Diagnostic("error", text, path) for path, text in found.items()),
            *(r for r in self._api_errors if r.severity == "error" or r.path not in found),
        ]

    def _validate(self, body: Json, group: str) -> Iterator[Diagnostic]:
        if group == KUEUES_GROUP:
            yield from _check_configuration(body)
        elif not body.keys() & {"apiVersion", "kind", "metadata", "spec"}:
            yield Diagnostic("warning", "this is no Kubernetes object, and was not checked", ())
        elif group == "kustomize.config.k8s.io":
            yield Diagnostic(
                "warning", "kustomize is not run; pipe its output to `muster check -`", ()
            )
        elif "metadata" not in body and group not in _GROUPS and "." in group:
            pass  # some tool's configuration file
        elif error := header_error(body):
            yield Diagnostic("error", error)
        elif kind := _KINDS.get((group, body["kind"])):
            yield from self._validate_own_kind(kind, body)
        elif text := _wrong_case(body):
            yield Diagnostic("error", text, ("kind",))
        elif job := JOB_KIND_BY_NAME.get((body["apiVersion"], body["kind"])):
            self._read_plain(body, job)
        elif (group, body["kind"]) == ("batch", "CronJob"):
            self._template_path = ("spec", "jobTemplate")
            self._read_plain(_dig(body, self._template_path))
            for diagnostic in labels.on_unsupported_kind(body):
                yield diagnostic._replace(
                    text=f"{diagnostic.text}; move it to spec.jobTemplate.metadata"
                )
        else:
            yield from self._read_other_kind(body)

    def _read_other_kind(self, body: Json) -> Iterator[Diagnostic]:
        if job := parents.composed_job(body):
            self.stored = job
        elif kind := _DEVICE_KINDS.get((body["apiVersion"], body["kind"])):
            self._read_plain(body, kind)
        elif (body["apiVersion"], body["kind"]) in _QUEUED_BY_LABEL:
            yield from labels.on_unqueued(body)
        else:
            yield from labels.on_unsupported_kind(body)

    def _validate_own_kind(self, kind: type[Object], body: Json) -> Iterator[Diagnostic]:
        if (version := body["apiVersion"].rpartition("/")[2]) not in kind.VERSIONS:
            text = f"muster serves {kind.KIND} as {kind.API_VERSION}; write it for that"
            yield Diagnostic("error", text, ("apiVersion",))
            return
        meta = body["metadata"]
        name = meta.get("name") or meta["generateName"] + _GENERATED
        if not _NAME.fullmatch(name):
            text = "metadata.name takes up to 253 lower-case letters, digits, hyphens and dots"
            yield Diagnostic("error", text, ("metadata", "name"))
        new = {key: value for key, value in body.items() if key != "status"}
        new = validate.as_stored(_schema(kind, version), new | {"metadata": meta | {"name": name}})
        errors = validate.field_errors(_schema(kind, version), new)
        yield from (Diagnostic("error", error.text, error.path or None) for error in errors)
        stored = ignored_fields.noting_reader(kind)(msgspec.json.encode(new))
        if errors:  # the readers would repeat these errors, or see only part of the object
            for field in stored.ignored:
                yield Diagnostic("warning", ignored_fields.warning([field]))
        else:
            self.stored = stored

    def _read_plain(self, body: Json, kind: type[Object] = batch.Job) -> None:
        """For a kind whose schema is not muster's."""
        self.stored = reader(kind)(msgspec.json.encode(validate.as_stored({}, body)))


def _check_configuration(body: Json) -> Iterator[Diagnostic]:
    try:
        controller_config.parse(body)
    except BadField as error:
        yield Diagnostic("error", str(error))
    for field in ignored_fields.unknown_fields(controller_config.Settings, body):
        yield Diagnostic("warning", f"muster does not act on {field}")


def _mappings_in(bodies: Sequence[Json]) -> dict[str, str] | None:
    for body in (b for b in bodies if str(b.get("apiVersion")).startswith(f"{KUEUES_GROUP}/")):
        with contextlib.suppress(BadField):  # `_check_configuration` reports it
            return controller_config.parse(body).device_class_mappings()
    return None


def _wrong_case(body: Json) -> str:
    """A message if the kind is one of muster's but for upper and lower case."""
    group, kind = body["apiVersion"].rpartition("/")[0], body["kind"]
    for ours in (name for its_group, name in _KINDS if its_group == group):
        if ours != kind and ours.lower() == kind.lower():
            return f"there is no kind {kind}; write {ours}"
    return ""


def _dig(body: Json, path: Path) -> Json:
    for step in map(str, path):
        body = inner if isinstance(inner := body.get(step), dict) else {}
    return body
