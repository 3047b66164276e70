"""Rewrite the tables in these docs that come from the code, or from other tables. A test fails if they are stale."""

from dataclasses import fields

from docs.sections import page_of, rows_of, with_table
from lsml_dask.features.registry import EXTRACTORS
from lsml_dask.methods.baselines.options import DistBoostOptions
from lsml_dask.methods.registry import METHODS
from lsml_dask.settings import GraphOptions, Request, Settings, flag_of
from lsml_dask.storage import schema


def flags():
    yield "Flag", "Remembered", "Meaning"
    for name, field in Request.model_fields.items():
        value = f" {flag.metavar}" if (flag := flag_of(name)) else ""
        yield (
            f"`--{name.replace('_', '-')}{value}`".replace("|", r"\|"),
            "yes" * (name in Settings.model_fields),
            field.description,
        )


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
        "generation with a `base`": [schema.SLOTS],
        "base": [*schema.LOOKUP, schema.COPY_RULE],
        "`taught`, `published`": [*schema.FEEDBACK_ROWS, schema.CLASS_NAMES],
        "delta": [schema.LOOKUP_STAMPS],
        "exclusions": [schema.GLOBS],
        "`search/i`": schema.SEARCH,
        "`model/i`": schema.STEP,
    }
    for place, specs in places.items():
        for spec in specs:
            yield place, f"`{spec.name}`", spec.dtype or "float", " × ".join(spec.dimensions), spec.meaning


def headline():
    rows = {(row["Archive and notion"], row["Feedback"]): row for row in rows_of("notions")}
    yield "100 clicks that go by", "Before", "Smoothing alone", "With `dino`", "With `photo`", "Subject / look / colour"
    for title, notion in [("what the picture shows", "subject"), ("how it was printed", "process")]:
        row = rows[f"Prints by {notion}", "100 clicks"]
        purities = (row[column].split(" / ")[0] for column in ("No feedback", "Smoothing alone", "`dino`", "`photo`"))
        yield title, *purities, row["Shares"]


def current_pages():
    for table in (flags, parameters, arrays, headline):
        page = page_of(table.__name__)
        yield page, with_table(page.read_text(), table.__name__, table())


if __name__ == "__main__":
    for page, text in current_pages():
        page.write_text(text)
