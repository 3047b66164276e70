"""Catalogues of web addresses."""

import io
import socket
import time
from email.utils import formatdate

import pytest
from PIL import Image

from lsml_dask.errors import InputError
from lsml_dask.search.pictures import Pictures
from lsml_dask.sources import hosts, web
from lsml_dask.sources.fetching import Fetcher
from lsml_dask.sources.hosts import Manners
from lsml_dask.storage.store import Store
from lsml_dask.version import __version__
from tests.sources.test_images import difference
from tests.support import encoded, free_port, index, picture, stored
from tests.web_host import WebHost, trickling

PNG = encoded(picture(0))


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(web, "PAUSES", (0.01, 0.01))
    hosts.host_at.cache_clear()
    with WebHost() as host:
        yield host


@pytest.fixture
def public(host, monkeypatch):
    """Give the address of a public host. No name is looked up, and `host` answers for all, as their proxy."""
    look_up = socket.getaddrinfo

    def numbers_only(name, port, family=0, type=0, proto=0, flags=0):
        return look_up(name, port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", numbers_only)
    monkeypatch.setenv("http_proxy", host.url)
    return "http://museum.test"


def catalogue(host, folder, targets):
    for number, target in enumerate(targets):
        host.answers.setdefault(target, [encoded(picture(number))])
    (folder / "web.csv").write_text("id,url\n" + "".join(f"{n},{host.url}{path}\n" for n, path in enumerate(targets)))
    return folder / "web.csv"


def fetched(host, *targets, timeout=5):
    return contents([host.url + target for target in targets], timeout, Manners(4))


def contents(addresses, timeout=5, manners=None):
    return [file.content for file in Fetcher(timeout, manners or Manners()).read(addresses)]


def test_addresses_are_fetched_as_written_and_once(host, tmp_path, store, lsml):
    targets = ["/a.png?size=full", "/a.png?size=small&x=%2F", "/b%20c.png", "/a//b", "/iiif/full/!200%2C200/0/x.jpg"]
    host.answers["/moved"] = [(302, {"Location": "/there"})]
    host.answers["/there"] = [encoded(picture(50))]
    assert index(catalogue(host, tmp_path, [*targets, "/moved"]), store, method="none").items == 6
    assert {target: len(times) for target, times in host.times.items()} == dict.fromkeys(host.answers, 1)

    host.times.clear()
    outcome = index(catalogue(host, tmp_path, [*targets, "/changed", "/new"]), store)
    assert (outcome.added, outcome.changed, set(host.times)) == (1, 1, {"/changed", "/new"})
    assert lsml("query", store, f"{host.url}/b%20c.png", "--json").json["results"][0]["id"] == "2"
    assert "404 Not Found" in lsml("query", store, f"{host.url}/nothing").refusal
    thumbnail = Pictures(Store.open(store).generation()).original(1, 32)
    assert difference(Image.open(io.BytesIO(thumbnail)), picture(1)) < 6


def test_a_refused_address_is_listed_and_tried_again_but_most_are_a_refusal(host, tmp_path, store, lsml):
    source = catalogue(host, tmp_path, targets := [f"/{number}" for number in range(6)])
    allowed = dict(host.answers)
    host.answers |= {target: [403] for target in targets[:4]}
    message = lsml("index", source, "--store", store).refusal
    assert all(words in message for words in ("4 of the 6", "403 Forbidden", "--allow-removal"))
    host.answers = allowed | {"/0": [403]}
    assert index(source, store).items == 5
    assert lsml("skipped", store, "--json").json == [{"id": "0", "reason": "cannot be fetched: 403 Forbidden"}]
    host.answers = allowed
    assert index(source, store).added == 1
    assert len(host.times["/5"]) == 1


@pytest.mark.parametrize("on_workers", [False, True])
def test_all_workers_together_keep_to_the_limit_of_a_host(host, tmp_path, store, request, on_workers):
    host.delay = 0.1
    where = {"client": request.getfixturevalue("client")} if on_workers else {}
    index(catalogue(host, tmp_path, [f"/{n}" for n in range(40)]), store, host_connections=8, chunk_size=20, **where)
    assert 4 <= host.most_at_once <= 8
    assert list(stored(store)) == list(map(str, range(40)))


def test_a_passing_fault_is_tried_again_and_no_other(host):
    def cut_off(handler):
        handler.begin(200, {"Content-Length": len(PNG)})
        handler.wfile.write(PNG[:100])

    host.answers = {"/flaky": [503, cut_off, PNG], "/down": [500], "/loop": [(301, {"Location": "/loop"})]}
    flaky, *failures = fetched(host, "/flaky", "/down", "/gone", "/loop")
    assert flaky == PNG and (len(host.times["/down"]), len(host.times["/gone"])) == (3, 1)
    assert [failure.reason.split(": ")[1] for failure in failures] == [
        "500 Internal Server Error",
        "404 Not Found",
        "too many redirects",
    ]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_every_request_to_the_host(host, as_date):
    until = formatdate(time.time() + 1.5, usegmt=True) if as_date else "0.5"
    host.delay = 0.05
    host.answers = {"/0": [(429, {"Retry-After": until}), PNG]} | {f"/{n}": [PNG] for n in range(1, 20)}
    assert fetched(host, *host.answers) == [PNG] * 20
    assert min(host.times["/0"][1], host.times["/19"][0]) - host.times["/0"][0] > 0.45


def test_a_host_that_asks_for_a_long_rest_or_keeps_failing_is_left_alone(host):
    host.answers = {"/rest": [(503, {"Retry-After": "86400"})], "/down": [500]}
    assert "keeps failing" in fetched(host, *["/down"] * 1000)[-1].reason and len(host.times["/down"]) < 1000
    hosts.host_at.cache_clear()
    assert "86,400 s" in fetched(host, *["/rest"] * 100)[-1].reason and len(host.times["/rest"]) <= 4


def test_an_answer_is_limited_in_size_and_in_time(host, monkeypatch):
    def streaming(piece, pause):
        def answer(handler):
            handler.begin(200, {})
            for _ in range(1000):
                handler.wfile.write(piece)
                time.sleep(pause)

        return [answer]

    monkeypatch.setattr(web, "MAX_BYTES", 1 << 20)
    host.answers = {"/long": [bytes(2 << 20)], "/endless": streaming(bytes(1 << 16), 0)}
    assert [(failure.reason, failure.lasting) for failure in fetched(host, *host.answers)] == [
        ("more than the limit of 1 MiB", True)
    ] * 2
    monkeypatch.setattr(web, "_TIMEOUTS_A_BODY", 2)
    host.answers = {"/dripping": streaming(b"x", 0.02), "/silent": [lambda handler: handler.rfile.read(1)]}
    assert [failure.reason for failure in fetched(host, *host.answers, timeout=0.3)] == [
        "cannot be fetched: no whole answer in 0.6 s",
        "cannot be fetched: no answer in 0.3 s",
    ]


def test_an_answer_that_keeps_coming_outlasts_the_timeout(host):
    host.answers["/slow"] = [trickling(PNG, seconds=1)]
    assert fetched(host, "/slow", timeout=0.5) == [PNG]


def test_an_address_that_leads_nowhere_is_a_reason_and_no_crash(host):
    host.answers["/file"] = [(302, {"Location": "file:///picture.png"})]
    places = [f"http://127.0.0.1:{free_port()}/a.png", "http://127.0.0.1:port/", "http:///a.png", f"{host.url}/file"]
    assert all("cannot be fetched" in failure.reason for failure in contents(places))


@pytest.mark.parametrize("answer", [202, 204, b"<html>Back soon</html>", b"", PNG[:200]], ids=lambda a: repr(a)[:12])
def test_an_answer_that_is_no_picture_counts_towards_the_guard_and_is_asked_for_again(host, tmp_path, store, answer):
    source = catalogue(host, tmp_path, targets := [f"/{number}" for number in range(5)])
    pictures = dict(host.answers)
    host.answers |= {target: [answer] for target in targets[:4]}
    with pytest.raises(InputError, match="4 of the 5"):
        index(source, store)
    host.answers = pictures | {"/0": [answer]}
    assert index(source, store, method="none").items == 4
    host.answers = pictures
    assert index(source, store).added == 1


def test_a_public_host_gets_two_requests_at_once_and_a_contact(host, public, monkeypatch):
    monkeypatch.setenv("LSML_CONTACT", "photos@museum.test")
    host.delay = 0.02
    host.answers = {f"{public}/{number}": [PNG] for number in range(12)}
    assert contents(list(host.answers)) == [PNG] * 12
    assert host.most_at_once <= 2
    assert host.agents == {f"lsml-dask/{__version__} (photos@museum.test)"}


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]"])
def test_a_public_host_may_not_redirect_to_a_private_one(host, public, name):
    inside = f"http://{name}:{host.server_port}/secret"
    host.answers = {f"{public}/a": [(302, {"Location": "http://cdn.test/a"})], "http://cdn.test/a": [PNG]}
    host.answers |= {f"{public}/b": [(302, {"Location": inside})], "/b": [(302, {"Location": f"{public}/b"})]}
    allowed, *refused = contents([f"{public}/a", f"{public}/b", f"{host.url}/b"])
    assert allowed == PNG and all("private address" in failure.reason for failure in refused)
    assert not any("secret" in target for target in host.times)


def test_usual_exceptions_to_a_proxy_work_and_a_bad_proxy_is_named(host, monkeypatch):
    host.answers["/a"] = [PNG]
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{free_port()}")
    monkeypatch.setenv("NO_PROXY", "[::1], ::1,fe80::/10,127.0.0.1")
    assert fetched(host, "/a") == [PNG]
    monkeypatch.delenv("NO_PROXY")
    assert "ALL_PROXY" in fetched(host, "/a")[0].reason
    monkeypatch.setenv("ALL_PROXY", f"socks4://127.0.0.1:{free_port()}")
    with pytest.raises(InputError, match="ALL_PROXY"):
        fetched(host, "/a")
