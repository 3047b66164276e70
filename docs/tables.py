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
    columns = "Euclidean", "Smoothing alone", "Learned"
    yield "Data and feedback", "Before", "Smoothing alone, with no feedback", "After"
    for title, section, data in [
        ("1,000 Corel photographs, 600 clicks", "clicks", "Corel, CCV"),
        ("The same, 150 random pairs", "retrieval", "Corel, 150 pairs"),
        ("11,554 PIE faces, 600 clicks", "clicks", "PIE"),
        ("The same, 1,500 random pairs", "retrieval", "PIE, 1,500 pairs"),
        ("10,000 CIFAR-10 photographs by DINOv2, 600 clicks", "clicks", "CIFAR-10, DINOv2"),
        ("60,000 Fashion-MNIST items, 1,500 random pairs", "retrieval", "Fashion-MNIST (60,000), 1,500 pairs"),
    ]:
        row = {row["Data"]: row for row in rows_of(section)}[data]  # of two with one name, the last is `auto`'s
        yield title, *(row[column] for column in columns)


def current_pages():
    for table in (flags, parameters, arrays, headline):
        page = page_of(table.__name__)
        yield page, with_table(page.read_text(), table.__name__, table())


if __name__ == "__main__":
    for page, text in current_pages():
        page.write_text(text)
