"""Volcano's HyperNodes, and the jobs that ask to be kept in one."""

from tests.support.kubectl import dig
from tests.support.manifests import node
from tests.support.volcano import child, hyper_node, labelled, matching


async def says(kubectl, name, count, reason):
    def arrived(stored):
        reasons = [each["reason"] for each in dig(stored, "status.conditions") or ()]
        return (dig(stored, "status.nodeCount"), reasons) == (count, [reason])

    await kubectl.until("HyperNode", name, arrived)


async def test_a_job_keeps_to_a_hyper_node(kubectl, muster, kubelets):
    await kubectl.create(
        hyper_node("a", 1, matching("^a-"), tierName="rack"),
        hyper_node("b", 1, labelled(rack="b"), tierName="rack"),
        hyper_node("spine", 2, child("a"), child("b"), child("gone")),
        *(node(name, labels={"rack": name[0]}) for name in ("a-1", "a-2", "b-1")),
    )
    await says(kubectl, "b", 1, "Valid")
    await says(kubectl, "spine", 3, "MemberNotFound")
