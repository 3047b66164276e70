"""Drive a stock Firefox over WebDriver BiDi, which Playwright cannot do."""

import json
import re
import subprocess
from contextlib import contextmanager
from itertools import count

import psutil

from tests.servers import program
from tests.support import kill_tree, wait_until

KEYS = {"Tab": "\ue004", "Enter": "\ue007", "Escape": "\ue00c", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}

# With no look-up of names, Firefox reaches none of its own services.
_PREFERENCES = {
    "network.dns.disabled": True,
    "ui.prefersReducedMotion": 1,
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


class Firefox:
    """One tab. `errors` collects what its scripts throw or log as errors."""

    def __init__(self, connection):
        self._connection = connection
        self._numbers = count(1)
        self.errors = []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._tab = self._send("browsingContext.create", type="tab")["context"]
        self._send("browsingContext.setViewport", context=self._tab, viewport={"width": 1280, "height": 720})

    def _send(self, method, **params):
        number = next(self._numbers)
        self._connection.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._connection.recv(timeout=90))).get("id") != number:
            if message["params"].get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def _evaluate(self, expression):
        answer = self._send("script.evaluate", expression=expression, target={"context": self._tab}, awaitPromise=True)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return answer["result"]

    def each(self, selector, expression="node.textContent"):
        """Give the value of an expression for each visible `node` that matches."""
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})].filter((node) => node.checkVisibility())"
        return json.loads(self._evaluate(f"JSON.stringify({nodes}.map((node) => {expression}))")["value"])

    def wait_for(self, selector, text=""):
        """Wait until the page is idle, and shows something that matches and has this text."""

        def is_there():
            return self.each("main[aria-busy=false]") and any(text in found for found in self.each(selector))

        wait_until(is_there, pause=0.1)

    def _perform(self, kind, actions):
        self._send("input.performActions", context=self._tab, actions=[{"type": kind, "id": kind, "actions": actions}])

    def click(self, selector):
        self.wait_for(selector)
        find = f"const node = document.querySelector({json.dumps(selector)})"
        node = self._evaluate(f"{{ {find}; node.scrollIntoView({{block: 'center'}}); node }}")
        origin = {"type": "element", "element": {"sharedId": node["sharedId"]}}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        self._perform("pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])

    def press(self, *keys):
        strokes = [{"type": stroke, "value": KEYS.get(key, key)} for key in keys for stroke in ("keyDown", "keyUp")]
        self._perform("key", strokes)

    def upload(self, selector, path):
        node = self._evaluate(f"document.querySelector({json.dumps(selector)})")
        self._send("input.setFiles", context=self._tab, element={"sharedId": node["sharedId"]}, files=[str(path)])


@contextmanager
def running_firefox(profile):
    from websockets.sync.client import connect

    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    log = profile / "log.txt"
    command = [program("firefox-esr"), "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
    try:
        address = wait_until(lambda: re.search(r"listening on (ws://\S+)\n", log.read_text()), pause=0.1)[1]
        with connect(f"{address}/session", proxy=None, max_size=None) as connection:
            yield Firefox(connection)
    finally:
        kill_tree(process)
