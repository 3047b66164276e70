"""Rewrite the tables in these docs that come from declarations in the code. A test fails if they are out of date."""

from dataclasses import fields
from pathlib import Path

from docs.sections import with_table
from lsml_dask.features.registry import EXTRACTORS
from lsml_dask.methods.baselines.options import DistBoostOptions
from lsml_dask.methods.registry import METHODS
from lsml_dask.settings import GraphOptions, Request, Settings, flag_of
from lsml_dask.storage import schema


def flags():
    yield "Flag", "Remembered", "Meaning"
    for name, field in Request.model_fields.items():
        value = f" {flag.metavar}" if (flag := flag_of(name)) else ""
        yield f"`--{name.replace('_', '-')}{value}`", "yes" * (name in Settings.model_fields), field.description


def parameters():
    yield "Scope", "Parameters and defaults"
    methods = {name: method.options for name, method in METHODS.items() if not method.presets}
    for name, options in (EXTRACTORS | methods | {"DistBoost": DistBoostOptions, "graph": GraphOptions}).items():
        yield f"`{name}`", ", ".join(f"`{f.name}={f.default}`" for f in fields(options) if f.default != "")


def arrays():
    yield "In", "Array", "Type", "Dimensions", "Holds"
    places = {
        "segment": schema.SEGMENT,
        "generation": schema.GENERATION,
        "`search/i`": schema.SEARCH,
        "`model/i`": schema.STEP,
    }
    for place, specs in places.items():
        for spec in specs:
            yield place, f"`{spec.name}`", spec.dtype or "float", " × ".join(spec.dimensions), spec.meaning


def current_pages():
    for name, table in (("reference.md", flags), ("methods.md", parameters), ("store.md", arrays)):
        page = Path(__file__).with_name(name)
        yield page, with_table(page.read_text(), table.__name__, table())


if __name__ == "__main__":
    for page, text in current_pages():
        page.write_text(text)
