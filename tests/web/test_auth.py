import pytest

from muster.web.auth import denial_reason

LINKED = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}


@pytest.mark.parametrize(
    ("path", "headers", "refusal"),
    [
        ("/secret/", {}, None),
        ("/secret/", {"Host": "localhost:9000"}, None),
        ("/secret/", {"Host": "[::1]"}, None),
        ("/secret/", LINKED, None),
        ("/secret/api/jobs", {"Sec-Fetch-Site": "same-origin"}, None),
        ("/secret/api/jobs", {"Origin": "http://127.0.0.1:8000"}, None),
        ("/secret/", {"Host": "a1.localhost:9000"}, None),
        ("/proof", {}, None),
        ("/proof", {"Sec-Fetch-Site": "cross-site"}, "Other pages"),
        ("/proof/api/key", {}, "whole address"),
        ("/secret/", {"Host": "notlocalhost"}, "only at"),
        ("/", {}, "whole address"),
        ("/secre/", {}, "whole address"),
        ("/sécret\udcff/", {}, "whole address"),
        ("/api/secret", {}, "whole address"),
        ("/guess/", LINKED, "whole address"),
        ("/secret/", {"Host": "example.com:8000"}, "only at"),
        ("/secret/", {"Host": "localhost.example.com"}, "only at"),
        ("/secret/", {"Host": ""}, "only at"),
        ("/secret/api/jobs", LINKED, "Other pages"),
        ("/secret/", LINKED | {"Sec-Fetch-Dest": "iframe"}, "Other pages"),
        ("/secret/api/jobs", {"Sec-Fetch-Site": "same-site"}, "Other pages"),
        ("/secret/api/jobs", {"Origin": "http://127.0.0.1:8001"}, "Other pages"),
        ("/secret/api/jobs", {"Origin": "null"}, "Other pages"),
    ],
)
def test_who_is_let_in(path, headers, refusal):
    found = denial_reason(path, {"Host": "127.0.0.1:8000"} | headers, "secret")
    assert refusal in found if refusal else found is None
