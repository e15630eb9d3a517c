import aiohttp
import pytest

from muster.web import links, server

CLICK = {"Sec-Fetch-User": "?1"}


@pytest.mark.parametrize(
    ("reference", "page"),
    [
        ("train", "#/jobs/lab/train"),
        ("vcjob/train.2", "#/jobs/lab/vcjob/train.2"),
        ("http://127.0.0.1:8471/jobs/ml/a?uid=1-2&attempt=3", "#/jobs/ml/a?uid=1-2&attempt=3"),
        ("http://127.0.0.1:4000/their-token/#/jobs/ml/a", "#/jobs/ml/a"),
        ("http://127.0.0.1:8471/", None),
        ('a"><script>', None),
        ("a\n", None),
    ],
)
def test_what_the_command_opens(reference, page):
    assert links.page_of(reference, "lab") == page


async def test_only_a_click_on_a_link_to_a_job_opens_a_tab(monkeypatch):
    monkeypatch.setattr(links, "LEAST_PAUSE", 10**6)
    listener, shown = server.listen(0), []
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    async with links.serve(listener, shown.append):
        for path, headers, status in [
            ("/jobs/lab/a", {}, 403),
            ("/jobs/lab/a", CLICK | {"Host": "example.com"}, 403),
            ("/", CLICK, 404),
            ("/jobs/lab/%22", CLICK, 404),
            ("/jobs/lab/a?uid=1", CLICK, 200),
            ("/jobs/lab/b", CLICK, 429),
        ]:
            async with aiohttp.request("GET", origin + path, headers=headers) as reply:
                assert reply.status == status, path
    assert shown == ["#/jobs/lab/a?uid=1"]
