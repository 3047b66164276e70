"""A real browser. Every test of it also fails on a script's error, an alert, or a request to another address."""

import os
from pathlib import Path

import pytest

from tests.servers import program
from tests.web.serving import Server, index_with_metadata


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def server():
    yield (server := Server())
    server.stop()


@pytest.fixture
def page(browser, server):
    context = browser.new_context(viewport={"width": 1280, "height": 640}, reduced_motion="reduce")
    faults = []
    context.on(
        "request", lambda event: event.url.startswith((server.url, "blob:", "data:")) or faults.append(event.url)
    )
    context.on("weberror", lambda event: faults.append(event.error))
    context.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.accept())
    context.add_init_script("{ let n = 1; Math.random = () => (n = (n * 48271) % 2147483647) / 2147483647; }")
    yield context.new_page()
    context.close()
    assert not faults


@pytest.fixture
def served(photos, store, server):
    """A store that was never taught, with metadata."""
    server.start(index_with_metadata(photos, store, dim=10))
    return store


@pytest.fixture(scope="session")
def axe():
    """The source of axe-core, from beside the folder of npm's programs, which is on the PATH."""
    places = (Path(folder).parent / "axe-core/axe.min.js" for folder in os.get_exec_path())
    found = next(filter(Path.exists, places), None)
    return found.read_text() if found else pytest.fail("axe-core is missing. .ci/run shows how to install it.")
