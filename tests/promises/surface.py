"""What other programs can rely on, as one line a fact: `subject: offers this` or `subject: needs this`."""

import inspect
import json
from dataclasses import fields
from importlib import import_module

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import typer
from fastapi.testclient import TestClient
from sklearn.base import BaseEstimator

import lsml_dask
from lsml_dask import cli, evaluate
from lsml_dask.settings import Request
from lsml_dask.storage.store import Store
from lsml_dask.web.server import create_app
from tests.support import blobs, encoded, name_of, picture, wait_until


def commands():
    root = typer.main.get_command(cli.app)
    for subject, command in {"lsml": root, **{f"lsml {name}": c for name, c in root.commands.items()}}.items():
        yield f"{subject}: exists"
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        for parameter in command.params:
            name = f"argument {arguments.index(parameter)}" if parameter in arguments else parameter.opts[0]
            yield f"{subject}: takes {name}"
            if parameter.required:
                yield f"{subject}: needs {name}"
            if parameter.multiple or parameter.nargs == -1:
                yield f"{subject}: repeats {name}"
            if getattr(parameter, "is_flag", False):
                yield f"{subject}: takes no value after {name}"
            elif parameter.default is not None:
                yield f"{subject}: defaults {name} to {parameter.default}"


def signature(subject, function, *, defaults=True):
    yield f"{subject}: exists"
    for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind == parameter.VAR_KEYWORD:
            yield f"{subject}: takes more keywords"
            continue
        yield f"{subject}: takes {name}"
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{subject}: takes {name} at position {position}"
        if parameter.default is parameter.empty:
            yield f"{subject}: needs {name}"
        elif defaults:
            yield f"{subject}: defaults {name} to {parameter.default!r}"


def estimator(name, kind):
    """A parameter's default may change where that gives better results, so only its name is promised."""
    yield from signature(name, kind, defaults=False)
    points, labels = blobs(30, 4)
    fitted = kind(**{"image_shape": (2, 2)} if name == "TwoDSML" else {}).fit(points, labels)
    yield from (f"{name}: learns {key}" for key in vars(fitted) if key.endswith("_") and not key.startswith("_"))
    for method in ("fit", "fit_transform", "transform", "affine_maps", "pairwise_distances"):
        if hasattr(fitted, method):
            yield from signature(f"{name}.{method}", getattr(fitted, method))


def python():
    for name in lsml_dask.__all__:
        value = getattr(lsml_dask, name)
        if not inspect.isclass(value):
            yield from signature(name, value)
        elif issubclass(value, BaseEstimator):
            yield from estimator(name, value)
        else:
            yield from (f"{name}: is a {base.__name__}" for base in value.__mro__[1:-1])
    for name in evaluate.__all__:
        yield from signature(f"evaluate.{name}", getattr(evaluate, name))
    yield from (f"build_index: takes {name}" for name in Request.model_fields)


def flows():
    """Deployments store the entry point, and the parameters by name."""
    flow = import_module("lsml_dask.flows.index").index
    subject = f"flow {flow.name} at lsml_dask.flows.index.index"
    yield from signature(subject, flow.fn)
    for name, declared in flow.parameters.properties.items():
        kinds = [kind.get("type", "object") for kind in declared.get("anyOf", [declared])]
        yield from (f"{subject}: takes {name} as {kind}" for kind in kinds)


def keys(subject, value, path=""):
    if isinstance(value, list):
        for entry in value:
            yield from keys(subject, entry, f"{path}[]")
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield from keys(subject, entry, f"{path}.{'ID' if '/' in key else key}")
    elif value is not None:
        yield f"{subject}: gives {path} as {'number' if type(value) in (int, float) else type(value).__name__}"


def json_keys(lsml, name, *arguments):
    return keys(f"lsml {name} --json", lsml(name, *arguments, "--json").json)


def printed(lsml, photos, store, truth, pairs):
    """Leaves the store that the others read."""
    for command in [
        ["index", photos, "--store", store, "--labels", truth, "--keep", 5],
        ["index", photos, "--store", store, "--view", "other", "--labels-from-folders", "--method", "rca"],
        ["index", photos, "--store", store, "--all-views"],
        ["query", store, "--id", name_of(0), "--column", "folder"],
        ["evaluate", store, "--labels", truth],
        ["evaluate", store, "--pairs", pairs],
        *([name, store] for name in ("info", "skipped", "history", "verify", "gc", "views")),
        ["rollback", store, 1],
        ["forget", store, name_of(9), "--dry-run"],
    ]:
        yield from json_keys(lsml, *command)


def written(lsml, store, folder):
    readers = {
        "csv": lambda path: pyarrow.csv.read_csv(path).column_names[:4],
        "parquet": lambda path: [f"{field.name} as {field.type}" for field in pyarrow.parquet.read_schema(path)],
        "npz": lambda path: list(np.load(path)),
        "faiss": lambda path: [type(json.loads(path.with_suffix(".faiss.ids.json").read_text())).__name__],
    }
    for command, suffixes, *flags in [
        ("export", readers),
        ("export", ["parquet", "npz"], "--since", 1),
        ("neighbors", ["csv", "parquet"]),
        ("predict", ["csv", "parquet"], "--view", "other"),
    ]:
        for suffix in suffixes:
            path = folder / f"{command}.{suffix}"
            since = " --since" * ("--since" in flags)
            assert lsml(command, store, path, *flags).status == 0
            yield from (f"lsml {command} OUT.{suffix}{since}: gives {column}" for column in readers[suffix](path))


def built(source, store, **options):
    outcome = lsml_dask.build_index(source, store, workers=0, **options)
    for field in fields(outcome):
        yield from keys("build_index()", getattr(outcome, field.name), field.name)


def rescaled(lsml, folder):
    """Scores name the settings of what `auto` tried, and it tries some only on features of mixed scales."""
    points, labels = blobs(30, 4)
    np.save(source := folder / "mixed.npy", points * [1, 1, 1, 0.01])
    (truth := folder / "mixed.csv").write_text("".join(f"{row},{label}\n" for row, label in enumerate(labels)))
    yield from built(source, store := folder / "mixed", labels=truth)
    yield from json_keys(lsml, "index", source, "--store", store)
    yield from json_keys(lsml, "info", store)


def objects(photos, store):
    yield from built(photos, store)
    index = lsml_dask.open_index(store)
    results = index.query(id=name_of(0))
    for subject, owner, methods, attributes in [
        ("Index", index, "query query_batch transform", "ids embeddings metadata"),
        ("Index.query()", results, "to_pandas to_arrow", ""),
        ("Index.metadata", index.metadata, "to_pandas to_arrow", "column_names schema"),
    ]:
        for method in methods.split():
            yield from signature(f"{subject}.{method}", getattr(owner, method))
        yield from (f"{subject}: has {name}" for name in attributes.split() if getattr(owner, name) is not None)
    yield from keys("Index", {"generation": index.generation, "length": len(index)})
    result = results[0]
    yield f"Index.query(): gives {result._fields}, which unpack to {[type(value).__name__ for value in result]}"


def routes(store):
    api = TestClient(create_app(Store.open(store), Request(workers=0)), base_url="http://127.0.0.1:8000")
    marks = [{"a": name_of(0), "b": name_of(n), "similar": mark} for n, mark in ((3, True), (1, False), (2, None))]
    labels = [{"id": name_of(n), "label": "blue", "by": "curator"} for n in (2, 5)]
    for method, path, parameters, body in [
        ("POST", "feedback", {}, {"json": {"judgements": marks}}),
        ("GET", "status", {}, {}),
        ("GET", "items", {"offset": 1, "limit": 2}, {}),
        ("GET", "items", {"seed": 1}, {}),
        ("GET", "search", {"id": name_of(0), "k": 29}, {}),
        ("GET", "search", {"id": "unknown"}, {}),
        ("GET", "search", {"k": 201}, {}),
        ("POST", "search", {"k": 3}, {"content": encoded(picture(50))}),
        ("GET", "image", {"id": name_of(0)}, {}),
        ("GET", "suggestions", {"count": 2, "seed": 0}, {}),
        ("GET", "search", {"like": name_of(0), "unlike": name_of(4), "same": "folder", "column": "folder"}, {}),
        ("GET", "item", {"id": name_of(0)}, {}),
        ("GET", "values", {"column": "folder", "q": "a"}, {}),
        ("POST", "image", {"side": 16}, {"content": encoded(picture(50))}),
        ("GET", "judgements", {"since": 0}, {}),
        ("GET", "judgements.csv", {}, {}),
        ("POST", "captions", {}, {"json": {"ids": [name_of(0)], "columns": ["folder"]}}),
        ("POST", "labels", {}, {"json": {"labels": labels}}),
        *(("GET", path, {}, {}) for path in ("labels", "labels.csv", "kinds", "doubted", "oddest", "copies")),
        ("GET", "predicted", {"label": "one class"}, {}),
        ("POST", "undo", {}, {"json": {"by": "curator"}}),
        ("GET", "groups", {"count": 2}, {}),
        ("POST", "reindex", {}, {"json": {"method": "none"}}),
        ("GET", "changes", {"since": 1, "count": 2}, {}),
        ("GET", "check", {"against": 1, "count": 2}, {}),
        ("POST", "rollback", {}, {"json": {"generation": 1}}),
    ]:
        response = api.request(method, f"/api/{path}", params=parameters, **body)
        subject = f"{method} {response.url.raw_path.decode()}"
        kind = response.headers["content-type"]
        yield f"{subject}: answers {response.status_code} with {kind}"
        yield from keys(subject, response.json() if "json" in kind else None)
        if path == "reindex":
            wait_until(lambda: api.get("/api/status").json()["reindex"]["state"] == "done")
    for path, methods in api.app.openapi()["paths"].items():
        for method, route in methods.items():
            yield from (
                f"{method.upper()} {path}: takes {parameter['name']}" for parameter in route.get("parameters", [])
            )


def surface(lsml, photos, folder):
    (photos / "bad.jpg").touch()
    (truth := folder / "truth.csv").write_text("".join(f"{name_of(n)},one class\n" for n in range(30)))  # gets a note
    (pairs := folder / "pairs.csv").write_text(f"{name_of(0)},{name_of(3)},1\n{name_of(0)},{name_of(1)},0\n")
    store = folder / "store"
    return {
        *commands(),
        *python(),
        *flows(),
        *printed(lsml, photos, store, truth, pairs),
        *written(lsml, store, folder),
        *rescaled(lsml, folder),
        *objects(photos, store),
        *routes(store),
    }
