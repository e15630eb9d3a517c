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


@pytest.mark.parametrize(
    ("state", "uid", "opens"), [("01", 1000, True), ("01", 1001, False), ("05", 0, False)]
)
def test_another_user_opens_no_tab(monkeypatch, tmp_path, state, uid, opens):
    monkeypatch.setattr(links, "SOCKETS", tmp_path / "tcp")
    monkeypatch.setattr(links.os, "getuid", lambda: 1000)
    links.SOCKETS.write_text(
        "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid\n"
        "0: 0100007F:2117 0100007F:9C40 01 0:0 0:0 0 1000\n"
        f"1: 0100007F:9C40 0100007F:2117 {state} 0:0 0:0 0 {uid}\n"
    )
    assert links.is_from_this_user(("127.0.0.1", 40000), ("127.0.0.1", 8471)) == opens
