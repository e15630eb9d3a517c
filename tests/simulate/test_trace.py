"""Traces, as people and spreadsheets write them."""

import pytest

from muster.api.errors import BadField
from muster.simulate.faults import Outage, read_faults
from muster.simulate.trace import Job, Limits, read_trace

HEAD = "submission_time,duration,num_gpu\n"


@pytest.mark.parametrize(
    "data",
    [
        b"job_id,submission_time,duration,num_gpu\na,100,5400,8\nb,160,1.5,1\n",
        b"timestamp,duration,num_gpus\n2017-10-09 07:01:00,1.5,1\n2017-10-09 07:00:00,5400.0,8",
        "\ufeffSubmission Time;Duration (s);GPUs\r\n0;5400;8\r\n60;1,5;1\r\n;;\r\n".encode(),
        "submitted\tduration\tgpus\r\n9.10.2017 7:00\t1:30:00\t8\r\n9.10.2017 7:01\t1,5\t1".encode(
            "utf-16"
        ),
        b'sep=,\r"submit", "runtime",gpu,note,\r0,"5,400",8.0,"caf\xe9,\rtwo",\r\r60,1500ms,1,,',
        b"submitted,duration,gpus\n2030-01-01T01:00:00+01:00,1h30m,8\n2030-01-01T00:01:00Z,1.5,1",
        b'"Jobs, by GPU\n\n# Exported: 2030, 12:00\nsubmitted;duration;gpus\n0;5400;8\n60;1,5;1',
        b"March,,\n,,\nsubmitted,duration,gpus\n0,5400,8\n60,1.5,1\nTotal,5401.5,9\nBy the lab,,",
        b"name,submitted,duration,gpus\nsum,0,5400,8\nb,60,1.5,1\nTOTAL:,60,5401.5,9",
        b"name,submitted,duration,gpus\na,0,5400,8\nb,60,1.5,1\n,Sum,,9",
    ],
)
def test_the_same_two_jobs(data):
    jobs = read_trace(data, "t.csv")
    assert [(job.submitted, job.duration, job.gpus) for job in jobs] == [(0, 5400, 8), (60, 1.5, 1)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "line 1: there is no column submission_time"),
        (HEAD, "has no jobs"),
        (f"A title\n\n{HEAD}0,1,1\nsome words,,\n5,1,1", "line 5: submission_time is 'some words'"),
        (f"name,{HEAD}a,0,1,1\nb", "line 3: submission_time is empty"),
        (HEAD + "0,,1", "line 2: duration is empty"),
        (
            f"name,{HEAD}sum,0,1,1\nb,5,1,1\nTotal,5,9,2\n",
            "line 4: this looks like a spreadsheet's",
        ),
        ("submitted,gpus\n1,1", "line 1: there is no column duration"),
        ("submitted,gpus,GPUs,duration\n", "two columns are called 'gpus'"),
        (HEAD + "0,1,1\n\n0,soon,1", "line 4: duration is 'soon'; write seconds"),
        (HEAD + "0,-1,1", "line 2: duration is '-1'"),
        (HEAD + "0,1e400,1", "line 2: duration is '1e400'"),
        (HEAD + "nan,1,1", "line 2: submission_time is 'nan'"),
        (HEAD + "10/9/2017 7:01,1,1", "line 2: submission_time is '10/9/2017 7:01'; write"),
        (HEAD + "43017.293,1,1", "line 2: submission_time 43017.293 may be seconds, or a"),
        ("submit;duration;gpus\n0;2.951;1", "'2.951'; write it so that decimals can be told"),
        (HEAD + "0,1,0.5", "line 2: num_gpu is '0.5'; write a whole number"),
        (HEAD + "0,1", "line 2: num_gpu is empty"),
        (HEAD + "0,1,5,1", "line 2: it has more than the 3 cells"),
        (HEAD + "0,1,1\n1e12,1,1", "lines 2 and 3 are submitted over ten years apart"),
        (HEAD + '0,1,"' + "1" * 200_000, "line 2: this is not CSV"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_bad_row_is_named(text, words):
    with pytest.raises(BadField, match=r"^t\.csv") as error:
        read_trace(text.encode(), "t.csv")
    assert words in str(error.value)


def test_a_listing_replays_what_ran_on_gpus_and_says_what_it_leaves_out():
    text = """namespace,name,state,submitted,gpus,duration,time_limit
        a,requeued,Succeeded,10,2,250,100
        a,waits,Waiting,0,2,,100
        a,cpu,Succeeded,0,0,5,
        total,runs,Running,30,1,40,100"""
    notes = []
    jobs = read_trace(text.encode(), "t.csv", notes.append)
    assert [(job.name, job.submitted, job.duration, job.limit) for job in jobs] == [
        ("requeued", 0, 250, 250),
        ("runs", 20, 40, 100),
    ]
    for note, words in zip(notes, ("never ran", "no GPU", "still ran"), strict=True):
        assert words in note


@pytest.mark.parametrize("row", ["caf\xe9,0,1,1", "a,0,5\xa0400,1"])
def test_a_used_cell_in_a_windows_code_page_is_refused_with_the_remedy(row):
    text = f"name,{HEAD}{row}"
    for encoding in ("utf-8-sig", "utf-16"):
        assert read_trace(text.encode(encoding), "t.csv") == read_trace(text.encode(), "t.csv")
    with pytest.raises(BadField, match=r"line 2: .*save the file as CSV UTF-8"):
        read_trace(text.encode("cp1252"), "t.csv")


@pytest.mark.parametrize(
    ("limits", "duration", "limit"),
    [
        (Limits.TRACE, 60, 99),
        (Limits.NONE, 60, None),
        (Limits.EXACT, 60, 60),
        (Limits.POWER_OF_TWO, 0, 3600),
        (Limits.POWER_OF_TWO, 7200, 7200),
        (Limits.POWER_OF_TWO, 7201, 14400),
    ],
)
def test_invented_limits(limits, duration, limit):
    assert Job(1, "a", 0, duration, 1, limit=99).limited(limits).limit == limit


def test_faults_fall_on_our_nodes():
    events = ", ".join(
        f'{{"node_id": "{node}", "event_time": {day}, "event_type": "fault_{edge}"}}'
        for node, day, edge in [
            ("x", 2, "end"),
            ("x", 1, "start"),
            ("a", 3, "start"),
            ("y", 4, "end"),
        ]
    )
    assert read_faults(f"[{events}]".encode(), "f.json", ["a", "b"]) == [
        Outage(86400, "b", 1),
        Outage(2 * 86400, "b", -1),
        Outage(3 * 86400, "a", 1),
    ]
    with pytest.raises(BadField, match=r"f.json: .*`event_time` - at `\$\[0\]`"):
        read_faults(b'[{"node_id": "a"}]', "f.json", ["a"])


def test_spaces_may_set_thousands_apart():
    text = "submission_time;duration;num_gpu\n0;1 200;1\n1\xa0920,5;1\u202f000;1\n"
    jobs = read_trace(text.encode(), "trace")
    assert [(job.submitted, job.duration) for job in jobs] == [(0, 1200), (1920.5, 1000)]


def test_a_time_that_may_have_decimals_or_thousands_is_refused_as_that():
    with pytest.raises(BadField, match=r"line 2: submission_time is '1\.920'.*from thousands"):
        read_trace(b"submission_time;duration;num_gpu\n1.920;1;1\n", "trace")
