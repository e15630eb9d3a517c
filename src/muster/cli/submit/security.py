"""Making a job's pods pass where Pod Security `restricted` is enforced, and only there.

The API server's warnings cannot tell where that is: many clusters warn of `restricted` and enforce
less, and a cluster's default may enforce it with no warning. So the question goes to a dry run of
the pod, or else to the Namespace's label, or else to the controller, whose own dry run gives a
submitted job its reason to wait.
"""

import asyncio
import contextlib
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy

import msgspec

from muster.api.k8s.meta import Json, Meta, Object
from muster.api.podspec import security
from muster.cli.follow.progress import SLOW_AFTER
from muster.cli.follow.tracker import TrackedJob, track
from muster.cli.submit.creation import Submission
from muster.cli.submit.manifest import Resolved, pod_specs
from muster.cli.submit.report import Report
from muster.core.model.wait_reason import WaitCode
from muster.kube.client import Client
from muster.kube.errors import ApiError
from muster.kube.resource import NAMESPACES, PODS, Key
from muster.view.jobs import PENDING

ENFORCE = "pod-security.kubernetes.io/enforce"
UID_RANGE = "openshift.io/sa.scc.uid-range"  # such as `1000620000/10000`
USUAL_USER = 1000  # that of most images which have one
_VIOLATION = 'violates PodSecurity "restricted:'  # the refusal has no cause that would say so


class PodSecurity:
    def __init__(self, client: Client, report: Report, *, local: bool) -> None:
        self._report = report
        self._client = client
        self._local = local  # its processes are the user's own, whatever a pod says
        self._namespaces: dict[str, Meta] = {}
        self._dry_runs: dict[tuple[str, bytes], Json | ApiError] = {}
        self._is_unsure = False

    async def adapt(self, resolved: Sequence[Resolved]) -> list[Resolved]:
        """Restrict the jobs that are known to need it."""
        return [await self._restrict(r) if await self._needs_it(r) else r for r in resolved]

    async def resubmit_refused(self, submission: Submission) -> None:
        """Where `adapt` could not tell, replace the jobs that the controller says are refused."""
        if not self._is_unsure:
            return
        async with track(self._client, submission.jobs) as tracked:
            refusals = await asyncio.gather(*map(_is_refused, tracked))
        for each, is_refused in zip(tracked, refusals, strict=True):
            source = submission.sources[each.job.metadata.uid]
            if is_refused and (restricted := await self._restrict(source)) != source:
                await submission.replace(each.job, restricted)

    async def _needs_it(self, resolved: Resolved) -> bool:
        specs = _pod_specs(resolved.item.body) if resolved.item.job_kind else ()
        replies = [await self._dry_run(resolved.namespace, spec) for spec in specs]
        refusals = [str(reply) for reply in replies if isinstance(reply, ApiError)]
        if not refusals or any(_VIOLATION in text for text in refusals):
            return bool(refusals)
        level = (await self._namespace(resolved.namespace)).labels.get(ENFORCE)
        self._is_unsure |= level is None
        return level == "restricted"

    async def _restrict(self, resolved: Resolved) -> Resolved:
        item, users = deepcopy(resolved.item), set[int]()
        for spec in _pod_specs(item.body):
            user = None if self._local else await self._user(resolved.namespace, spec)
            without, with_user = security.restricted(spec, None), security.restricted(spec, user)
            users |= {user} if user and with_user != without else set()
            spec.update(with_user)
        if item != resolved.item:
            who = f" as user {min(users)}," if users else ""
            self._report.say(
                f"namespace {resolved.namespace} enforces Pod Security `restricted`, so"
                f" {item.name or 'the job'} runs{who} with no privileges"
            )
        return resolved._replace(item=item)

    async def _user(self, namespace: str, spec: Json) -> int:
        """The one that the site gives such a pod, or else the first that the namespace may use."""
        pod = await self._dry_run(namespace, security.restricted(spec, None))
        admitted = spec if isinstance(pod, ApiError) else pod["spec"]
        if given := security.users_in(admitted) - security.users_in(spec):
            return max(given)
        allowed = (await self._namespace(namespace)).annotations.get(UID_RANGE, "")
        return int(first[0]) if (first := re.match("[1-9][0-9]{0,9}", allowed)) else USUAL_USER

    async def _dry_run(self, namespace: str, spec: Json) -> Json | ApiError:
        if (key := (namespace, msgspec.json.encode(spec))) not in self._dry_runs:
            pod = {"metadata": {"generateName": "muster-probe-"}, "spec": spec}
            try:
                reply = await self._client.create(PODS, namespace, pod, {"dryRun": "All"})
                self._dry_runs[key] = msgspec.json.decode(reply)
            except ApiError as error:
                self._dry_runs[key] = error
        return self._dry_runs[key]

    async def _namespace(self, name: str) -> Meta:
        """Empty for a user who may not read it."""
        if name not in self._namespaces:
            self._namespaces[name] = Meta()
            with contextlib.suppress(ApiError):
                found = await self._client.get(NAMESPACES, Key("", name), Object)
                self._namespaces[name] = found.metadata
        return self._namespaces[name]


async def _is_refused(tracked: TrackedJob) -> bool:
    """It waits no longer than a user is left without a word of a slow or absent controller."""
    unanswered = (PENDING, WaitCode.DRY_RUN.value)
    await tracked.until(lambda: tracked.view().wait not in unanswered, SLOW_AFTER)
    view = tracked.view()
    return view.wait == WaitCode.REFUSED.value and _VIOLATION in (view.reason or "")


def _pod_specs(job: Json) -> Iterator[Json]:
    """A malformed one is left to be refused."""
    return filter(security.is_well_formed, pod_specs(job))
