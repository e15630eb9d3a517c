"""What `--queue` does to a job whose pods muster makes."""

import pytest

from muster.cli.submit.complaints import reworded
from muster.cli.submit.manifest import Item
from muster.cli.submit.routing import directed
from tests.support.volcano import vcjob

KNOWN = {"both", "volcano:both", "kueues", "volcano:own", "volcano:other"}


@pytest.mark.parametrize(
    ("label", "chosen", "queue"),
    [
        (None, None, "volcano:own"),
        (None, "other", "volcano:other"),
        (None, "volcano:other", "volcano:other"),
        (None, "both", "volcano:both"),
        (None, "kueues", "kueues"),
        ("kueues", "other", "kueues"),
    ],
)
def test_the_queue_that_a_volcano_job_goes_to(label, chosen, queue):
    item = Item(vcjob("j", local_queue=label, queue="own"))
    assert directed(item, chosen, KNOWN).queue == queue


def test_a_rule_that_gives_its_own_remedy_gets_no_second_one():
    said = 'Job "j" is invalid: spec: Invalid value: "object": minAvailable is high; lower it'
    assert reworded(said) == "spec: minAvailable is high; lower it"
