"""Muster's own edits of a Workload's `status.admissionChecks`. Any other entry stays as it is."""

from collections.abc import Container, Iterable

from msgspec.structs import replace

from muster.api.k8s.meta import moment
from muster.api.kueue.admission_checks import AdmissionCheckState
from muster.api.kueue.constants import INT32_MAX
from muster.core.model.checks import CheckState

RESET = "Reset to Pending"  # how the message of such an entry begins, as in Kueue
Entries = tuple[AdmissionCheckState, ...]


def for_checks(entries: Entries, names: Iterable[str], now: float) -> Entries:
    """One entry for each of these checks. A new one is pending."""
    known = {entry.name: entry for entry in entries}
    return tuple(
        known.get(name) or AdmissionCheckState(name, CheckState.PENDING, moment(now), "")
        for name in sorted(names)
    )


def for_growth(entries: Entries, names: Container[str], now: float) -> Entries:
    """Those of these checks that are ready are asked about the pod sets' new counts."""
    message = f"{RESET}, as the running workload asks for more pods"
    return tuple(
        AdmissionCheckState(entry.name, CheckState.PENDING, moment(now), message)
        if entry.name in names and entry.state is CheckState.READY
        else entry
        for entry in entries
    )


def reset(entries: Entries, now: float, *states: CheckState) -> Entries:
    """The entries in these states are asked anew. Kueue's controllers rely on `retryCount`."""

    def pending(entry: AdmissionCheckState) -> AdmissionCheckState:
        if entry.state is CheckState.PENDING:
            return replace(entry, pod_set_updates=())
        retries = min((entry.retry_count or 0) + 1, INT32_MAX)
        return AdmissionCheckState(
            entry.name,
            CheckState.PENDING,
            moment(now),
            f"{RESET} after eviction. Previously: {entry.state.value}",
            entry.requeue_after_seconds,
            retries if entry.state is CheckState.RETRY else None,
        )

    return tuple(pending(entry) if entry.state in states else entry for entry in entries)
