"""Who gets in, over real sockets on loopback."""

import os
import socket
import subprocess

import httpx
import pytest

from lsml_dask.web.access import Access, account_behind
from tests.support import blobs, index
from tests.web.serving import TOKEN

NOBODY = 65534


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    index(blobs(12)[0], path := tmp_path_factory.mktemp("access") / "store", method="none")
    return path


@pytest.fixture
def browser_like(server):
    """A client that keeps its cookies."""
    with httpx.Client(trust_env=False) as client:
        yield lambda path, **options: client.get(server.url + path, **options)


def test_the_owner_needs_no_token_unless_a_proxy_or_another_site_speaks(server, store, browser_like):
    server.start(store)
    assert browser_like("api/status").json()["items"] == 12
    for headers in ({"X-Forwarded-For": "127.0.0.1"}, {"Host": "photos.example"}, {"Origin": "http://photos.example"}):
        assert browser_like("api/status", headers=headers).status_code == 403


@pytest.mark.parametrize(
    "access", [Access(TOKEN, owner=os.geteuid() + 1), Access.of("127.0.0.1", TOKEN)], ids=["another account", "--host"]
)
def test_others_need_the_token_which_a_browser_gives_once(server, store, browser_like, access):
    server.start(store, access)
    for path in ("", "page.js", "api/status", "api/image?id=1", "?token=", "?token=wrong", "?token=é"):
        refused = browser_like(path)
        assert refused.status_code == 403 and "token" in refused.json()["detail"] and TOKEN not in refused.text
    assert browser_like("api/status", headers={"Authorization": "Bearer wrong"}).status_code == 403
    assert browser_like("api/status", headers={"Authorization": f"Bearer {TOKEN}"}).is_success
    assert "HttpOnly" in browser_like(f"?token={TOKEN}").headers["set-cookie"]
    assert browser_like("api/status").is_success
    assert browser_like("api/status", headers={"Origin": "http://127.0.0.1:9"}).status_code == 403

    proxied = {"Host": "photos.example", "Origin": "https://photos.example", "X-Forwarded-Proto": "https"}
    through_tls = browser_like(f"api/status?token={TOKEN}", headers=proxied)
    assert through_tls.is_success and "Secure" in through_tls.headers["set-cookie"]


def test_a_connection_is_its_accounts_only_until_it_is_closed():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as client:
            ends = client.getsockname(), listener.getsockname()
            assert account_behind(*ends) == os.geteuid()
        assert account_behind(*ends) is None


@pytest.mark.external
def test_a_process_of_another_account_is_kept_out(server, store, root):
    def status(path):
        command = ["curl", "-q", "--noproxy", "*", "-so", os.devnull, "-w", "%{http_code}", server.url + path]
        return subprocess.run(command, user=NOBODY, capture_output=True, text=True, check=True).stdout

    server.start(store)
    assert (status("api/status"), status(f"api/status?token={TOKEN}")) == ("403", "200")


def test_a_bad_token_or_a_port_in_use_is_refused(server, store, lsml):
    server.start(store)
    assert "--token takes" in lsml("serve", store, "--token", "").refusal
    assert "--port" in lsml("serve", store, "--port", server.port).refusal
