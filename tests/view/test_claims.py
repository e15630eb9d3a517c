"""What is said of a pod that waits at the gate for its claims."""

import msgspec
import pytest

from muster.api.k8s.pod import Pod
from muster.integrations.batch.job import Job
from muster.view.pods import obstacle
from tests.support import manifests
from tests.support.claims import claiming


@pytest.mark.parametrize(
    ("claims", "made", "ending"),
    [
        (claiming("h100"), [], "ResourceClaimTemplate h100; create that if it does not exist"),
        (claiming("h100"), [{"name": "h100", "resourceClaimName": "p-1"}], "the quota to use it"),
        (claiming(shared=["all"]), [], "ResourceClaim all is gone or is being deleted"),
    ],
)
def test_a_gated_pod_names_the_claim_that_it_may_lack(claims, made, ending):
    spec = manifests.template(schedulingGates=[{"name": "muster/placement"}], **claims)
    body = manifests.manifest("v1", "Pod", "p", **spec, status={"resourceClaimStatuses": made})
    job = msgspec.json.decode(msgspec.json.encode(manifests.job("train")), type=Job)
    assert obstacle(job, [msgspec.json.decode(msgspec.json.encode(body), type=Pod)]).endswith(
        ending
    )
