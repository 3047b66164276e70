"""The page's main paths, in headless Firefox."""

import pytest

from lsml_dask import open_index
from lsml_dask.web.access import Access
from tests.support import name_of, picture, wait_until
from tests.web.firefox import running_firefox
from tests.web.serving import TOKEN, saved, saved_labels

pytestmark = pytest.mark.external

QUERY = name_of(0)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with running_firefox(tmp_path_factory.mktemp("profile")) as firefox:
        yield firefox


@pytest.fixture
def firefox(browser, server):
    yield browser
    browser.goto("about:blank")
    errors = browser.errors
    browser.errors = []
    assert not errors


def ids(firefox, grid):
    return firefox.each(f"{grid} .card", "node.dataset.id")


def test_from_the_token_through_marks_and_a_reindex_to_a_blind_check(firefox, served, server):
    server.start(served, Access.of("127.0.0.1", TOKEN))
    firefox.goto(server.url)
    assert "needs its token" in firefox.each("body")[0]
    firefox.goto(f"{server.url}?token={TOKEN}")
    firefox.wait_for("#items img[data-state=shown]")
    assert firefox.each("body", "location.href") == [server.url]
    firefox.press("/", *QUERY, "Enter")
    firefox.wait_for("#query-name", QUERY)
    first = ids(firefox, "#after")
    assert first == [result.id for result in open_index(served).query(id=QUERY)]

    firefox.click("#query-name")
    firefox.press("ArrowRight", *"yyyyyyynnnu")
    firefox.wait_for("#saved", "All saved")
    assert list(saved(served).values()) == [True] * 7 + [False] * 2
    firefox.click("#reindex")
    firefox.wait_for(".notice", "Generation 2 is ready")
    firefox.click(".notice a")
    firefox.wait_for("#changed .card")
    firefox.click("#start-check")
    firefox.wait_for("#check-questions .card")
    firefox.press("y", "n")
    firefox.click("#end-check")
    firefox.wait_for("#changes-outcome", "blind check of 2 answers")


def test_naming_a_group_labelling_in_the_large_view_and_uploading(firefox, served, server, tmp_path):
    firefox.goto(f"{server.url}#kinds")
    firefox.wait_for(".group")
    members = ids(firefox, ".group:first-child")
    firefox.click(".group .card:nth-child(2) .yes")
    firefox.click(".group input")
    firefox.press(*"jug", "Enter")
    firefox.wait_for("#saved", "All saved")
    assert saved_labels(served) == dict.fromkeys([members[0], *members[2:]], "jug")

    picture(4).save(tmp_path / "mine.tif")
    firefox.click("#browse-tab")
    firefox.wait_for("#items .card")
    firefox.upload("#file", tmp_path / "mine.tif")
    firefox.wait_for("#query-picture img[data-state=shown]")
    firefox.press("ArrowRight", "l")
    firefox.wait_for("#large-facts", "1904")
    firefox.press("k", *"bowl", "Enter")
    firefox.wait_for("#large-label", "Label: bowl")
    firefox.click("#large-close")
    firefox.wait_for("#after .tag[data-saved=true]", "bowl")
    wait_until(lambda: saved_labels(served).get(name_of(4)) == "bowl")
