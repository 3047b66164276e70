"""Fetching a model's files, from a mirror on loopback that serves files and no listing."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from lsml_dask import InputError
from lsml_dask.features import hub

COMMIT = "c" * 40
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
MODEL = {
    "config.json": "{}",
    "preprocessor_config.json": '{"size": 32}',
    "model.safetensors.index.json": json.dumps({"weight_map": dict(zip("ab", SHARDS, strict=True))}),
    SHARDS[0]: "first",
    SHARDS[1]: "second",
    "tokenizer.json": "[]",
    "tokenizer_config.json": "{ }",
}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    state = SimpleNamespace(refused=set(), paths=[], agents=set())

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.paths.append(self.path)
            state.agents.add(self.headers["User-Agent"])
            name = self.path.rpartition("/")[2]
            is_there = self.path.startswith("/us/tiny/resolve/") and name in MODEL
            body = MODEL[name].encode() if is_there else b""
            self.send_response(403 if name in state.refused else 200 if is_there else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": False,
        }.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        yield state
        server.shutdown()


def test_files_are_fetched_by_name_once_and_nothing_else_is_sent(mirror):
    from huggingface_hub import constants

    files = hub.model_files("us/tiny", None)
    assert [path.name for path in files] == [hub.CONFIG, hub.PREPROCESSOR, *SHARDS, "model.safetensors.index.json"]
    assert files[0].parent.name == COMMIT and not any("tokenizer" in path for path in mirror.paths)
    assert (hub.tokenizer_folder("us/tiny", COMMIT) / "tokenizer.json").exists()
    assert all(path.startswith("/us/tiny/resolve/") for path in mirror.paths)
    assert not any("torch" in agent or "agent/" in agent for agent in mirror.agents)
    assert constants.HF_HUB_DISABLE_TELEMETRY is False

    mirror.paths.clear()
    assert hub.model_files("us/tiny", None) == hub.model_files("us/tiny", COMMIT) == files
    assert hub.tokenizer_folder("us/tiny", COMMIT) == files[0].parent and not mirror.paths


def test_an_interrupted_download_is_no_model_and_resumes(mirror):
    mirror.refused.add(SHARDS[1])
    with pytest.raises(InputError, match="Cannot get the model us/tiny"):
        hub.model_files("us/tiny", None)
    mirror.refused.clear()
    mirror.paths.clear()
    assert [path.read_text() for path in hub.model_files("us/tiny", None)[2:4]] == ["first", "second"]
    assert not any(SHARDS[0] in path for path in mirror.paths)


def test_a_folder_that_lacks_a_shard_and_a_name_that_is_unknown_are_refused(mirror, tmp_path):
    for name in MODEL.keys() - {SHARDS[1]}:
        (tmp_path / name).write_text(MODEL[name])
    with pytest.raises(InputError, match="is no model"):
        hub.model_files(str(tmp_path), None)
    for name in ("us/other", "/no/such/folder"):
        with pytest.raises(InputError, match=f"Cannot get the model {name}"):
            hub.model_files(name, None)


@pytest.mark.parametrize(("variable", "value"), [("NO_PROXY", "[::1],127.0.0.1"), ("ALL_PROXY", "socks4://127.0.0.1")])
def test_a_setting_of_proxies_works_or_is_named(mirror, monkeypatch, variable, value):
    from huggingface_hub import close_session

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv(variable, value)
    close_session()  # the next reads the environment anew
    try:
        assert hub.model_files("us/tiny", None)
    except InputError as error:
        assert variable in str(error)
    finally:
        close_session()
