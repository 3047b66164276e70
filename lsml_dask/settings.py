"""The settings of a run, declared once. The command's flags, the flow's parameters and the docs all come from here."""

import inspect
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from lsml_dask.errors import InputError

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

Count = Annotated[int, Field(ge=1)]

DEFAULT_DIM = 60
DEFAULT_DECODE_TIMEOUT = 60.0
DEFAULT_WORKER_TIMEOUT = 600.0
DEFAULT_GRACE_HOURS = 24.0


@dataclass(frozen=True)
class Flag:
    """How a setting looks on the command line."""

    metavar: str
    is_path: bool = False


@dataclass(kw_only=True)
class GraphOptions:
    """`--set graph.KEY`: how a collection is cut into cells, parts and regions."""

    recall: Annotated[float, Field(gt=0, le=1)] = 0.975
    exact_below: Count = 8192
    cell_rows: Count = 256
    part_rows: Count | None = None
    region_rows: Count = 131_072


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _several(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return [os.fspath(value)]
    return [_path(item) for item in value] if isinstance(value, list | tuple) else value


def _assignments(value: Any) -> Any:
    """Also accept {"lsml.lam": 2} and {"lsml": {"lam": 2}}, as Python and TOML would write them."""
    if not isinstance(value, Mapping):
        return _several(value)
    assignments = []
    for name, entry in value.items():
        if isinstance(entry, Mapping):
            assignments += [f"{name}.{key}={setting}" for key, setting in entry.items()]
        else:
            assignments.append(f"{name}={entry}")
    return assignments


Names = Annotated[list[str] | None, BeforeValidator(_several)]


class Settings(BaseModel):
    """What defines the index. A run remembers those that it was given, and None means "as last time"."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    labels: Annotated[Names, Flag("FILE", is_path=True)] = Field(
        default=None, description="A table with columns id,label."
    )
    labels_from_folders: bool | None = Field(default=None, description="Label each image by the folder that holds it.")
    pairs: Annotated[Names, Flag("FILE", is_path=True)] = Field(
        default=None, description="A table with columns a,b and optionally similar and weight."
    )
    triplets: Annotated[Names, Flag("FILE", is_path=True)] = Field(
        default=None, description="A table with columns query,closer,farther."
    )
    kind: Annotated[Names, Flag("WORDS")] = Field(
        default=None, description="A kind of item, named in words, to learn from. It needs features that know words."
    )
    label_column: Annotated[str | None, Flag("NAME")] = Field(
        default=None, description="The column of labels in a label file."
    )
    similar_column: Annotated[str | None, Flag("NAME")] = Field(
        default=None, description="The column of verdicts in a pair file."
    )
    metadata: Annotated[Names, Flag("FILE", is_path=True)] = Field(
        default=None, description="A table with an id column. Its other columns are kept, to filter and group by."
    )
    keep_column: Annotated[Names, Flag("NAME")] = Field(
        default=None, description="Keep this column of the source as metadata."
    )
    features: Annotated[str | None, Flag("NAME")] = Field(
        default=None,
        description="photo (the best for photographs), ccv (the default for image files), pixels (for image stacks), "
        "dino, look, siglip (for words), hf:MODEL or onnx:FILE. A+B joins any of them as facets.",
    )
    cosine: bool | None = Field(default=None, description="Scale vectors, and every later query, to unit length.")
    dim: Annotated[int | None, Flag("N")] = Field(
        default=None,
        ge=0,
        description="PCA size, or 0 for no PCA. By default it follows the data at the first fit, and is then kept.",
    )
    method: Annotated[str | None, Flag("NAME[,NAME]")] = Field(
        default=None, description="auto (the default), none, lsml, 2dsml or another method. A comma chains them."
    )
    set: Annotated[list[str] | None, BeforeValidator(_assignments), Flag("METHOD.KEY=VALUE")] = Field(
        default=None, description="A parameter of a method, of the features or of the graph; or shares.FACET=X."
    )
    seed: Annotated[int | None, Flag("N")] = Field(
        default=None, ge=0, lt=2**31 - 1, description="Seeds all sampling. The default is 0."
    )
    refit: Annotated[Literal["always", "auto", "never"] | None, Flag("always|auto|never")] = Field(
        default=None,
        description="When to learn anew. auto, the default, does if the feedback, the settings or a tenth of the items "
        "have changed. always does, and from scratch, whenever anything is new.",
    )
    exclude: Annotated[Names, Flag("GLOB")] = Field(
        default=None, description="Leave out the files and folders that match, in every view, until it is unset."
    )
    id_column: Annotated[str | None, Flag("NAME")] = Field(default=None, description="The column of ids in a table.")
    path_column: Annotated[str | None, Flag("NAME")] = Field(
        default=None, description="The column of paths in a catalogue."
    )
    vector_column: Annotated[Names, Flag("NAME")] = Field(
        default=None, description="The column of vectors in Parquet. With several, each is a facet."
    )
    host_connections: Annotated[int | None, Flag("N")] = Field(
        default=None,
        ge=1,
        description="Requests at once to one web host, by all workers. The default is 2, or 24 for a private host.",
    )

    def updated(self, given: "Settings", unset: list[str]) -> "Settings":
        """Return these settings without those named in `unset`, and with `given` on top.

        Assignments add up by key. Exclusions add up too, so that what was kept out stays out.
        """
        values = self.model_dump(exclude_none=True)
        assigned = _by_key(self.set)
        for name in unset:
            if (field := name.removeprefix("--").replace("-", "_")) in Settings.model_fields:
                values.pop(field, None)
                assigned = {} if field == "set" else assigned
            elif "." in name:
                assigned.pop(_spelt(name), None)
            else:
                raise InputError(f"--unset {name}: name a setting ({', '.join(Settings.model_fields)}) or METHOD.KEY.")
        assignments = [f"{key}={value}" for key, value in sorted((assigned | _by_key(given.set)).items())]
        exclusions = list(dict.fromkeys([*values.get("exclude", []), *(given.exclude or [])]))
        added_up = {"set": assignments or None, "exclude": exclusions or None}
        return Settings.model_validate(values | given.model_dump(exclude_none=True) | added_up)

    @property
    def feedback_files(self) -> list[str]:
        return [path for paths in (self.labels, self.pairs, self.triplets) for path in paths or []]

    @property
    def overrides(self) -> dict[str, dict[str, str | None]]:
        """Return the assignments by scope, then by parameter."""
        scopes: dict[str, dict[str, str | None]] = {}
        for key, value in _by_key(self.set).items():
            scope, _, name = key.partition(".")
            scopes.setdefault(scope, {})[name] = None if value.lower() == "none" else value
        return scopes


class Request(Settings):
    """All that one run can be told. What is declared here is never remembered."""

    view: Annotated[str | None, Flag("NAME")] = Field(
        default=None, description='Which notion of similar. The default is "default".'
    )
    all_views: bool | None = Field(default=None, description="Then bring every other view up to date too.")
    config: Annotated[str | None, BeforeValidator(_path), Flag("FILE.toml")] = Field(
        default=None, description="Read any of these options from a file. Flags win over it."
    )
    unset: Annotated[Names, Flag("NAME")] = Field(
        default=None, description="Forget a remembered setting, or one METHOD.KEY."
    )
    no_refit: bool | None = Field(
        default=None, description="`--refit never`, for this run: place new items, and move no old one."
    )
    allow_removal: bool | None = Field(
        default=None, description="Go on even though the source, or a file of feedback or metadata, has shrunk to half."
    )
    repair: bool | None = Field(
        default=None, description="Check every segment, redo the damaged, and retry skipped files."
    )
    redecode: Annotated[Names, Flag("GLOB")] = Field(
        default=None, description="Decode the items whose ids match anew, though their size and time are as they were."
    )
    keep: Annotated[int | None, Flag("N")] = Field(
        default=None, ge=1, description="Afterwards, run `lsml gc --keep N` on the view."
    )
    workers: Annotated[int | None, Flag("N")] = Field(
        default=None, ge=0, description="Local dask workers. The default is one a core; 0 uses threads and no dask."
    )
    memory_limit: Annotated[str | None, Flag("SIZE")] = Field(
        default=None, description="For each local worker, as in 2GiB."
    )
    scheduler: Annotated[str | None, Flag("ADDRESS")] = Field(
        default=None, description="Use this running dask cluster."
    )
    worker_timeout: Annotated[float | None, Flag("SECONDS")] = Field(
        default=None,
        gt=0,
        description=f"Give up after so long with no running worker. The default is {DEFAULT_WORKER_TIMEOUT:g}.",
    )
    device: Annotated[Literal["auto", "cpu", "cuda"] | None, Flag("auto|cpu|cuda")] = Field(
        default=None, description="Where models run. The default is auto: a GPU, if one can run them."
    )
    chunk_size: Annotated[int | None, Flag("N")] = Field(
        default=None, ge=1, description="Items in an ingest task and its segment. The default suits the source."
    )
    decode_timeout: Annotated[float | None, Flag("SECONDS")] = Field(
        default=None,
        gt=0,
        description=f"Skip a file that takes longer to decode. The default is {DEFAULT_DECODE_TIMEOUT:g}.",
    )

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Check the options, and read the config file that they may name."""
        given = validated(cls, {name: value for name, value in options.items() if value is not None}, "")
        if given.config is None:
            return given
        try:
            with open(given.config, "rb") as file:
                table = {key.replace("-", "_"): value for key, value in tomllib.load(file).items()}
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the config file {given.config}: {error}") from None
        read = validated(cls, table, f"{given.config}: ")
        values = read.model_dump(exclude_none=True)
        for name in values.keys() & path_settings():  # relative to the file that names them
            folder = os.path.dirname(given.config)
            values[name] = [path if "://" in path else os.path.join(folder, path) for path in values[name]]
        assignments = [*(read.set or []), *(given.set or [])]
        return cls.model_validate(values | given.model_dump(exclude_none=True) | {"set": assignments or None})

    @property
    def settings(self) -> Settings:
        return Settings(**self.model_dump(include=set(Settings.model_fields)))


def keyword_parameters(names: Iterable[str], annotate: Callable[[str, Any], Any]) -> list[inspect.Parameter]:
    """Turn options of `Request` into a function's parameters. `annotate(name, type)` gives each its annotation."""
    annotations = {name: annotate(name, Request.model_fields[name].annotation) for name in names}
    return [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in annotations.items()
    ]


def spread_options(function: F, parameters: list[inspect.Parameter]) -> F:
    """Make a function's `**options` look like these parameters to typer or Prefect, which read signatures."""
    signature = inspect.signature(function)
    declared = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    function.__signature__ = signature.replace(parameters=[*declared, *parameters])  # type: ignore[attr-defined]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in [*declared, *parameters]}
    return function


def flag_of(name: str) -> Flag | None:
    return next((item for item in Request.model_fields[name].metadata if isinstance(item, Flag)), None)


def path_settings() -> list[str]:
    return [name for name in Settings.model_fields if (flag := flag_of(name)) and flag.is_path]


def _spelt(key: str) -> str:
    """Return the one spelling of METHOD.KEY: hyphens in the method, and underscores in the key."""
    scope, _, name = key.strip().lower().partition(".")
    return f"{scope.replace('_', '-')}.{name.replace('-', '_')}"


def _by_key(assignments: list[str] | None) -> dict[str, str]:
    for text in assignments or []:
        if "." not in text.partition("=")[0] or "=" not in text:
            raise InputError(f"--set {text}: write METHOD.KEY=VALUE, as in lsml.lam=0.5.")
    return {_spelt(key): value.strip() for key, _, value in (text.partition("=") for text in assignments or [])}


def validated(kind: type[T], values: Mapping[str, Any], prefix: str) -> T:
    """Build a model or a dataclass, or refuse the first bad value in one line that starts with `prefix`."""
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        reason = "there is no such option" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(f"{prefix}{first['loc'][0]}={first['input']!r}: {reason}.") from None


def checked_options(kind: type[T], values: Mapping[str, Any], scope: str) -> T:
    """Build a dataclass of options from values that may be text."""
    known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    for name in values:
        if name not in known:
            raise InputError(f"{scope} has no parameter {name!r}. It has: {', '.join(known) or 'none'}.")
    return validated(kind, values, f"{scope}.")
