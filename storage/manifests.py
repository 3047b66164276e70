"""Every manifest, declared once. Writers build these records and readers get them back, checked."""

from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

Checksums = dict[str, str]  # by the file's name within its folder
INSIDE = "store:"  # starts the location of a file that the store itself keeps


def kept_table_of(location: str) -> str | None:
    """Return the folder of the table, if the store keeps one at this location."""
    return location.removeprefix(INSIDE).rpartition("/")[0] if location.startswith(f"{INSIDE}tables/") else None


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


R = TypeVar("R", bound=Record)


class Manifest(Record):
    """What finishes any folder. Sealing the folder fills these two in."""

    path: str = ""
    files: Checksums = {}


VECTORS = "vectors"  # stands for the extractor of a source that holds vectors


class Facet(Record):
    """One of the ways in which every item is described."""

    name: str  # as users call it: dino, look, ccv, or a column of vectors
    extractor: str  # its key in the registry, or VECTORS
    parameters: dict[str, Any] = {}
    version: int = 1  # of the extractor's code; it grows when the same parameters give other numbers
    width: int | None = None  # a facet that stands alone need not say


class Recipe(Record):
    """How items were described. An item's descriptor is its facets side by side."""

    facets: list[Facet]
    item_shape: list[int] | None  # of an array's rows; None for image files
    decoder: int = 1  # grows when the same file gives other pixels

    @property
    def name(self) -> str:
        return "+".join(facet.name for facet in self.facets)

    @property
    def has_pictures(self) -> bool:
        return self.facets[0].extractor != VECTORS

    @property
    def columns(self) -> dict[str, slice]:
        """Return where each facet lies in a descriptor, by name."""
        columns = {}
        start = 0
        for facet in self.facets:
            columns[facet.name] = slice(start, facet.width and start + facet.width)
            start += facet.width or 0
        return columns


class SegmentManifest(Manifest):
    recipe: Recipe
    rows: int
    longest_id: int  # in bytes
    created: float = 0.0


class SegmentEntry(Record):
    """What a generation records of a segment."""

    path: str
    rows: int
    longest_id: int


class DeltaManifest(Manifest):
    rows: int


class DeltaEntry(Record):
    path: str
    rows: int


class TableManifest(Manifest):
    parts: list[str]  # Parquet files, in order
    part_rows: int
    digest: str  # of what it was made from


class ShardEntry(Record):
    """What lets the next run pass over a shard that has not changed."""

    version: str
    shape: list[int]
    start: int  # where it begins in the source's order


class FeedbackRead(Record):
    """Which feedback a run read."""

    files: dict[str, str]  # a digest of each
    batches: int  # of clicks
    folders: bool = False  # whether they were labels
    unmatched: int = 0  # how many of its ids named no item

    def since(self, earlier: "FeedbackRead") -> list[str]:
        """Say in words how this feedback differs from the earlier."""
        before = earlier._by_name()
        now = self._by_name()
        changes = [f"{name}, which is gone" for name in before if name not in now]
        for name, digests in now.items():
            if digests != before.get(name):
                changes.append(f"{name}, which {'has changed' if name in before else 'is new'}")
        if (batches := self.batches - earlier.batches) > 0:
            changes.append(f"{batches} later {'batch' if batches == 1 else 'batches'} of clicks from the page")
        if earlier.folders != self.folders:
            changes.append("the change to --labels-from-folders")
        return changes

    def _by_name(self) -> dict[str, list[str]]:
        """Return the digests under the names that the user knows. A table from Python has no file of theirs."""
        digests: dict[str, list[str]] = {}
        for path, digest in self.files.items():
            table = kept_table_of(path)
            name = f"the argument {table.removeprefix('tables/').partition('-')[0]}=" if table else path
            digests.setdefault(name, []).append(digest)
        return digests


class Taught(Record):
    labels: int
    similar: int
    dissimilar: int
    triplets: int = 0


class Score(Record):
    """The score of one candidate method, on feedback that it was not shown."""

    method: str
    settings: dict[str, float]  # where they differ from the defaults
    score: float
    gain: float  # over Euclidean distance
    error: float  # the standard error of the gain
    chosen: bool = False
    # "rank" is the mean log(10 + rank of a partner), and "order" the share of a query's ✓ that are nearer than its ✕.
    measure: Literal["rank", "order"] = "rank"


class Inputs(Record):
    """What a generation was made from."""

    view: str = "default"
    source: str
    root: str  # what locations and relative ids are relative to
    shards: dict[str, ShardEntry]
    settings: dict[str, Any]
    dim: int | None  # as it was asked for; None if it follows the data
    recipe: Recipe
    listed_at: float = 0.0  # when the source itself was last read
    published: FeedbackRead  # the feedback that search obeys, whether or not it was learned
    rows_read: dict[str, int] = {}  # of each file of feedback or metadata, so that the next run sees one shrink
    metadata: list[str] = []  # the folder of each table; a later one overrides an earlier

    @property
    def given_tables(self) -> list[str]:
        """Return the folders of the tables that Python gave in place of files."""
        named = (text for value in self.settings.values() if isinstance(value, list) for text in value)
        return list(filter(None, map(kept_table_of, named)))


class Learning(Record):
    """The fitted chain. A generation that was not refitted repeats that of the one that was."""

    model: str  # the folder that holds its arrays
    fit: str  # names the fit for good, even when `forget` rewrites that folder
    method: str
    steps: list[dict[str, Any]]  # what each step asked to have kept
    feedback: FeedbackRead  # that it learned from
    side_digest: str | None  # of that feedback, by row
    lesson: dict[str, Any] = {}  # what a steady refit keeps
    taught: Taught
    scores: list[Score]
    reduction: dict[str, Any] = {}  # what the step from descriptors to features asked to have kept
    shares: dict[str, float] = {}  # of each facet
    about: str = ""  # a sentence on what the feedback was understood to be about
    verdict: str = ""  # the sentence that the run ended with


class Counts(Record):
    items: int
    added: int
    changed: int
    removed: int
    decoded: int
    skipped: int
    renamed: int = 0

    @property
    def changes(self) -> int:
        """Count the items whose content came or went. A renamed item is none of them."""
        return self.added + self.changed + self.removed


class Layout(Record):
    """How a generation is searched."""

    probes: dict[int, int] = {}  # in a base, for each space that has a search index
    base: str | None = None  # the folder that holds the search indexes, if this one does not
    deltas: list[DeltaEntry] = []  # what was placed since the base, oldest first


class Account(Counts):
    """What the run that made a generation had to say."""

    drift: int = 0  # items added, changed or removed since the chain was fitted
    reason: str = ""  # why `--refit auto` did or did not refit
    notes: list[str] = []
    seconds: dict[str, float] = {}


class GenerationManifest(Account, Layout, Learning, Inputs, Manifest):
    generation: int
    created: float
    written_by: str
    segments: list[SegmentEntry]

    def part(self, kind: type[R]) -> R:
        """Return one of the records that this manifest is made of."""
        return kind(**{name: getattr(self, name) for name in kind.model_fields})
