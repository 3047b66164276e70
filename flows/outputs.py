"""The files that a flow run leaves for a website, once its index is committed."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field

from lsml_dask.compute.reading import reading_workspace
from lsml_dask.errors import InputError, plural
from lsml_dask.search.export import ITEM_SUFFIXES, export_items
from lsml_dask.search.outputs import output_path
from lsml_dask.search.query import Query, texts
from lsml_dask.search.related import export_neighbors
from lsml_dask.search.tabular import TABLE_SUFFIXES
from lsml_dask.settings import Request, path_settings, validated
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store

Texts = list[str] | str | None


class Output(BaseModel):
    """A file to write. Its other fields are the flags of the command that would write it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    command: ClassVar[str]
    suffixes: ClassVar[Sequence[str]]

    path: str
    view: str | None = None
    column: Texts = None

    @classmethod
    def each_of(cls, parameter: Any) -> list[Self]:
        """Read a flow parameter: a path, a table of fields, or a list of either. An empty path asks for no file."""
        entries = parameter if isinstance(parameter, list) else [parameter]
        tables = [{"path": entry} if isinstance(entry, str) else dict(entry) for entry in entries if entry]
        return [validated(cls, table, f"{cls.command}: ") for table in tables]

    def write(self, generation: Generation, request: Request) -> str:
        """Replace the file in one step, and say what it holds."""
        raise NotImplementedError


class Neighbors(Output):
    """Every item's results, as `lsml neighbors` writes them."""

    command = "neighbors"
    suffixes = TABLE_SUFFIXES

    k: Annotated[int, Field(ge=1)] = 20
    where: Texts = None
    same: Texts = None
    different: Texts = None
    group_by: str | None = None

    def write(self, generation: Generation, request: Request) -> str:
        query = Query.of(self.k, where=self.where, same=self.same, different=self.different, group_by=self.group_by)
        with reading_workspace(generation, request, export_neighbors.__module__) as workspace:
            return plural(export_neighbors(workspace, generation, self.path, query, columns=texts(self.column)), "row")


class Export(Output):
    """The embeddings, or the transform that places a query among them, as `lsml export` writes them."""

    command = "export"
    suffixes = (*ITEM_SUFFIXES, ".onnx")

    def write(self, generation: Generation, request: Request) -> str:
        if not self.path.lower().endswith(".onnx"):
            return plural(export_items(generation, self.path, columns=texts(self.column)), "item")
        from lsml_dask.search.portable.export import export_transform

        return export_transform(generation, self.path).summary


def check_outputs(outputs: list[Output], source: str, store: Store, request: Request) -> None:
    """Refuse a file that could not be written, or would overwrite an input, before the night's work is done."""
    inputs = [source, *(path for name in path_settings() for path in getattr(request, name) or [])]
    views = {store.view, *store.head().all_views}
    paths = set()
    for output in outputs:
        path = output_path(output.path, output.suffixes, store, also=inputs).resolve()
        if path in paths:
            raise InputError(f"Two outputs would be written to {output.path}. Choose another name for one.")
        if output.view and output.view not in views:
            raise InputError(f"{output.path} is to come from the view {output.view!r}, which the store does not have.")
        paths.add(path)
