"""The credentials that tasks get. Muster's own keys and `clearml.conf` never reach a pod.

A ClearML server cannot confine a token to one task or queue, and whoever can create a pod in a
namespace can read its Secrets. So tasks get the least that an agent can work with: a plain user's
token that expires.
"""

import math
import time

from muster.api.errors import BadField
from muster.integrations.clearml import job as clearml
from muster.integrations.clearml.controllers.client import ClearmlClient
from muster.integrations.clearml.replies import role_in

# An agent logs in with it as it starts, and from then on renews a token of its own.
TOKEN_LASTS = 24 * 3600
RENEW_AFTER = 3600.0
_PRIVILEGED = ("admin", "superuser", "system", "root")


class Credentials:
    """The contents of the Secret that muster keeps in each queue's namespace."""

    def __init__(self, client: ClearmlClient, files: dict[str, str], *, lends_token: bool) -> None:
        self._client = client
        self._files = files
        self._lends_token = lends_token
        self._token, self._issued_at = "", -math.inf

    async def contents(self) -> dict[str, str]:
        """Raises `BadField` if a token would give tasks more than a user's rights."""
        if not self._lends_token:
            return self._files
        if time.time() >= self._issued_at + RENEW_AFTER:
            self._token, self._issued_at = await self._client.log_in(TOKEN_LASTS), time.time()
        if (role := role_in(self._token)) in _PRIVILEGED:
            raise BadField(
                f"muster's ClearML keys have the role {role}, which every task would get; give"
                " muster a plain user's keys, or name the tasks' own in clearml.existingSecret"
            )
        return self._files | {clearml.TOKEN: self._token}
