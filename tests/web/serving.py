"""The page's server, with and without a socket."""

import threading

from fastapi.testclient import TestClient

from lsml_dask.settings import Request
from lsml_dask.storage import clicks
from lsml_dask.storage.store import Store
from lsml_dask.web.access import LOOPBACK, Access
from lsml_dask.web.server import bind, create_app, server_for
from tests.support import index, name_of, wait_until

TOKEN = "open-sesame"
MAKERS = "Zoë Müller", "Chen", ""


def serve(store, **cluster):
    app = create_app(Store.open(store), Request(**cluster or {"workers": 0}))
    return TestClient(app, base_url="http://127.0.0.1:8000")


class Server:
    """On a thread, so that it starts at once. It keeps its port when it is started again."""

    def __init__(self):
        self.port = 0
        self._thread = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def start(self, store, access=None, **cluster):
        self.stop()
        listener = bind(LOOPBACK, self.port)
        self.port = listener.getsockname()[1]
        app = create_app(Store.open(store), Request(**cluster or {"workers": 0}), access or Access.of(None, TOKEN))
        self._server = server_for(app)
        self._server.config.timeout_graceful_shutdown = 1
        self._thread = threading.Thread(target=self._server.run, args=[[listener]])
        self._thread.start()
        wait_until(lambda: self._server.started)

    def stop(self):
        if self._thread:
            self._server.should_exit = True
            self._thread.join()


def index_with_metadata(photos, store, count=30, **options):
    """Item n has the year 1900 + n, and each maker has two items in a row."""
    rows = "".join(f"{name_of(n)},{MAKERS[n // 2 % 3]},{1900 + n}\n" for n in range(count))
    (table := store.with_name("metadata.csv")).write_text(f"id,maker,year\n{rows}")
    index(photos, store, metadata=table, **options)
    return store


def judge(api, a, b, similar, **more):
    return api.post("/api/feedback", json={"judgements": [{"a": a, "b": b, "similar": similar, **more}]})


def label(api, labels, **more):
    entries = [{"id": name, "label": kind, **more} for name, kind in labels.items()]
    return api.post("/api/labels", json={"labels": entries})


def got(api, path, **parameters):
    response = api.get(f"/api/{path}", params=parameters)
    assert response.status_code == 200, response.text
    return response.json()


def ids_of(response):
    assert response.status_code == 200, response.text
    return [result["id"] for result in response.json()["after"]]


def reindexed(api, **parameters):
    assert api.post("/api/reindex", params=parameters).status_code == 202
    return after_run(api, **parameters)


def after_run(api, **parameters):
    """Wait for the run to end, and give the status."""

    def ended():
        status = api.get("/api/status", params=parameters).json()
        return status["reindex"]["state"] != "running" and status

    return wait_until(ended, pause=0.05)


def entries_of(store, view=None):
    opened = Store.open(store, view)
    return list(clicks.read_batches(opened, 1, clicks.count_batches(opened)))


def saved(store, view=None):
    return clicks.standing(entries_of(store, view))


def saved_labels(store):
    return clicks.standing_labels(entries_of(store))
