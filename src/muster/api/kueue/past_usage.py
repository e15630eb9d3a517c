"""A LocalQueue's past usage, as its status stores it."""

from collections.abc import Iterable

from muster.api.k8s.meta import moment, seconds
from muster.api.k8s.quantity import parse_units
from muster.api.kueue import queues as kueue
from muster.api.kueue.queue_reader import read_local_queue
from muster.core.cache.past_usage import Account, AccountKey, PastUsage
from muster.core.model.past_usage import DIGITS, Scale, Standing


def key_of(local: kueue.LocalQueue) -> AccountKey:
    return AccountKey(local.spec.cluster_queue, local.metadata.namespace, local.metadata.name)


def read_accounts(local_queues: Iterable[kueue.LocalQueue]) -> dict[AccountKey, Account]:
    return {key_of(each): account for each in local_queues if (account := _read_account(each))}


def read_standing(local: kueue.LocalQueue) -> Standing | None:
    """None unless its ClusterQueue admits by usage."""
    if (stored := local.status.usage_scale) is None:
        return None
    scale, account = (
        Scale(stored.weights, stored.dominant, stored.entry_penalty),
        _read_account(local),
    )
    return Standing(scale, account.consumed if account else {}, read_local_queue(local).weight)


def render(
    local: kueue.LocalQueue, past_usage: PastUsage, now: float
) -> tuple[kueue.LocalQueueShare | None, kueue.UsageScale | None]:
    """While a LocalQueue has no usage, its time stands still, so that it costs no write."""
    account, stored = past_usage.accounts.get(key_of(local)), _read_account(local)
    scale = past_usage.scales.get(local.spec.cluster_queue)
    if account is None and scale is None:
        return None, None
    account = account or Account({}, stored.sampled_at if stored else now)
    consumed = {
        name: f"{n:.{DIGITS}f}".rstrip("0").rstrip(".") for name, n in account.consumed.items()
    }
    usage = kueue.ConsumedResources({**consumed}, moment(account.sampled_at))
    share = kueue.LocalQueueShare(0, usage)
    if scale is None:
        return share, None
    return share, kueue.UsageScale(dict(scale.weights), scale.dominant, scale.entry_penalty)


def _read_account(local: kueue.LocalQueue) -> Account | None:
    share = local.status.fair_sharing
    if share is None or (stored := share.admission_fair_sharing_status) is None:
        return None
    return Account(parse_units(stored.consumed_resources), seconds(stored.last_update))
