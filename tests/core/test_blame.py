"""Which of several failures came first."""

import pytest

from muster.core.model.blame import Evidence, first_to_fail


@pytest.mark.parametrize(
    ("culprit", "peers"),
    [
        (Evidence(10, 1, reported=9), [Evidence(11, 9)]),
        (Evidence(10, 3, reported=9), [Evidence(10, 1), Evidence(10, 134)]),
        (Evidence(10, 1, reported=1), [Evidence(10, 1, reported=2), Evidence(10, None)]),
        # It raised first, and was the slowest to exit.
        (Evidence(12, 1, 9, raised_at=10.2), [Evidence(11, 1, 1, raised_at=10.3)]),
        (Evidence(12, 1, 9, raised_at=10.2), [Evidence(10, 134), Evidence(11, 1)]),
        # It printed nothing, and its peers raised as its connections closed.
        (Evidence(11, 3, 9), [Evidence(10, 1, 1, 10.6), Evidence(11, 1, 2, 10.7)]),
        (Evidence(10, 1, 1), [Evidence(11, 1, 2, raised_at=10.7)]),
        (Evidence(10, 1, 1, raised_at=10.2), [Evidence(12, 3)]),
    ],
)
def test_the_culprit_is_found_wherever_it_is_listed(culprit, peers):
    for listed in ([culprit, *peers], [*peers, culprit]):
        assert first_to_fail(listed, lambda each: each) == culprit
