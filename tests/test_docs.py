import ast
import doctest
import inspect
import re
import runpy

import numpy as np
import pytest

import lsml_dask
from docs.tables import current_pages
from lsml_dask import cli, evaluate
from tests.support import ROOT, blobs, picture, write_pairs

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_generated_tables_are_current():
    for page, text in current_pages():
        assert page.read_text() == text, "run: python -m docs.tables"


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/reference.md").read_text()
    commands = [f"lsml {command.callback.__name__}" for command in cli.app.registered_commands]
    assert not [name for name in [*lsml_dask.__all__, *evaluate.__all__, *commands] if f"`{name}" not in reference]


def test_links_lead_to_pages_and_headings():
    for page in PAGES:
        for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_python_examples_run(photos, tmp_path, monkeypatch, lsml):
    monkeypatch.chdir(tmp_path)
    write_pairs("pairs.csv")
    picture(50).save("new.jpg")
    np.save("queries.npy", blobs(30)[0])
    lsml("index", "queries.npy", "--store", "learned.lsml")
    lsml("export", "learned.lsml", "items.faiss")
    examples = [code for page in PAGES for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S)]
    assert len(examples) >= 4
    for code in examples:
        exec(code, {})


PUBLIC = {name: getattr(home, name) for home in (lsml_dask, evaluate) for name in home.__all__}


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if "errors" not in value.__module__])
def test_a_public_docstring_names_every_parameter_and_attribute_and_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value = PUBLIC[name]
    text = inspect.getdoc(PUBLIC[name])
    expected = set(inspect.signature(value).parameters)
    if inspect.isclass(value):
        fitted = value(**{"image_shape": (2, 4)} if name == "TwoDSML" else {}).fit(*blobs(30))
        expected |= {key for key in vars(fitted) if key.endswith("_")}
        for key, default in re.findall(r"^(\w+) : .*, default=(.*)$", text, re.M):
            assert ast.literal_eval(default) == getattr(value(), key), key
    assert expected <= set(re.findall(r"^(?:\*\*)?(\w+)(?: : |$)", text, re.M))
    example = doctest.DocTestParser().get_doctest(text, dict(vars(inspect.getmodule(value))), name, None, 0)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted and not outcome.failed


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(ROOT / "examples/notebook.py"))
    assert len({8, *names["others"].to_pandas().digit}) == 4 and len(names["batch"]) == 100
