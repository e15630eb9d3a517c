"""What `--queue` does to a job, and where one goes without it."""

import pytest

from muster.cli.submit.api_errors import reworded
from muster.cli.submit.manifest import Item
from muster.cli.submit.routing import with_queue
from tests.support.manifests import job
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
    assert with_queue(item, chosen, KNOWN).queue == queue


@pytest.mark.parametrize(
    ("annotations", "known", "queue"),
    [
        ({}, {"team", "volcano:default"}, "team"),
        ({}, KNOWN, "default"),
        ({"scheduling.volcano.sh/queue-name": "own"}, {"team"}, "volcano:own"),
    ],
)
def test_the_queue_of_a_batch_job_with_no_label(annotations, known, queue):
    assert with_queue(Item(job("j", None, annotations=annotations)), None, known).queue == queue


def test_a_rule_that_gives_its_own_remedy_gets_no_second_one():
    said = 'Job "j" is invalid: spec: Invalid value: "object": minAvailable is high; lower it'
    assert reworded(said) == "spec: minAvailable is high; lower it"
