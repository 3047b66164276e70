"""Words for driving the page."""

from urllib.parse import quote


def expect(subject):
    from playwright import sync_api  # which `make test` does not install, though it collects these tests

    return sync_api.expect(subject)


def search(page, server, name, more=""):
    page.goto(f"{server.url}#id={quote(name)}{more}")
    expect(page.locator("#query-name")).to_have_text(name)
    return shown(page)


def shown(page, grid="#after"):
    idle(page)
    return page.locator(f"{grid} .card").evaluate_all("cards => cards.map(card => card.dataset.id)")


def idle(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def tile(page, name, grid="#after"):
    return page.locator(f'{grid} .card[data-id="{name}"]')


def notice(page, words):
    return page.locator(".notice", has_text=words)


def all_saved(page):
    expect(page.locator("#saved")).to_have_text("All saved")
    idle(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def focused(page):
    return page.evaluate("document.activeElement.closest('.card')?.dataset.id")


def pixels_of(image):
    """Its width and height, once it has loaded."""
    expect(image).not_to_have_attribute("data-state", "waiting")
    return image.evaluate("image => image.decode().then(() => [image.naturalWidth, image.naturalHeight])")
