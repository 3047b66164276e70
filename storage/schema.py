"""Every array of the store, declared once. docs/store.md lists them, and a test keeps the two in step."""

from dataclasses import dataclass, replace

FORMAT = 3


@dataclass(frozen=True)
class Spec:
    name: str
    dtype: str | None  # "str" is variable-length UTF-8; None keeps the type of the data
    dimensions: tuple[str, ...]
    meaning: str
    compressed: bool = False

    def under(self, group: str) -> "Spec":
        return Spec(f"{group}/{self.name}", self.dtype, self.dimensions, self.meaning, self.compressed)


IDS = Spec("ids", "str", ("item",), "the items' ids", compressed=True)
KEYS = Spec("keys", "uint64", ("item",), "a hash of each id")
STAMPS = Spec("stamps", "uint64", ("item",), "a hash of each file's location, size and time, or of each array row")

LOCATIONS = Spec("locations", "str", ("item",), "where each file is, relative to the source", compressed=True)
PIXELS = Spec("pixels", "uint8", ("item", "height", "width", "channel"), "a small picture; absent for vectors")
DESCRIPTORS = Spec("descriptors", None, ("item", "descriptor"), "the extractor's output", compressed=True)
DIGESTS = Spec("digests", "uint64", ("item",), "a hash of each file's bytes; absent for arrays")
CONTENTS = Spec("contents", "uint64", ("item",), "a hash of each small picture; absent for arrays")
SEGMENT = (IDS, KEYS, STAMPS, LOCATIONS, PIXELS, DESCRIPTORS, DIGESTS, CONTENTS)

EMBEDDINGS = Spec("embeddings", "float32", ("item", "axis"), "positions after learning", compressed=True)
MEMBERS = Spec("members", "int32", ("item", "field"), "each item's segment, and its row there", compressed=True)
LOOKUP_KEYS = Spec("lookup/keys", "uint64", ("item",), "the keys, sorted")
LOOKUP_ROWS = Spec("lookup/rows", "int32", ("item",), "the slot of each sorted key", compressed=True)
LOOKUP_STAMPS = Spec("lookup/stamps", "uint64", ("item",), "the stamp of each sorted key")
SKIPPED_NAMES = Spec("skipped/names", "str", ("file",), "ids of the files left out", compressed=True)
SKIPPED_REASONS = Spec("skipped/reasons", "str", ("file",), "why", compressed=True)
SKIPPED_STAMPS = Spec("skipped/stamps", "uint64", ("file",), "the stamp that failed, or 0 to try again on every run")
SKIPS = (SKIPPED_NAMES, SKIPPED_REASONS, SKIPPED_STAMPS)
ALIASES = Spec(
    "aliases", "uint64", ("rename", "field"), "an item's earlier key, its present one, and when it changed (µs)"
)

LABELLED = Spec("labelled", "int32", ("label",), "rows that had a label")
CLASSES = Spec("classes", "int32", ("label",), "their labels, numbered")
CLASS_NAMES = Spec("names", "str", ("class",), "the label of each number", compressed=True)
SIMILAR = Spec("similar", "int32", ("pair", "end"), "rows of the similar pairs")
DISSIMILAR = Spec("dissimilar", "int32", ("pair", "end"), "rows of the dissimilar pairs")
TRIPLETS = Spec("triplets", "int32", ("triplet", "end"), "rows of each query, closer and farther item")
FEEDBACK_ROWS = (LABELLED, CLASSES, SIMILAR, DISSIMILAR, TRIPLETS)
TAUGHT = "taught"  # the group of the feedback that a fit learned from
PUBLISHED = "published"  # and of that which stood when a generation was made without a refit

ORDER = Spec(
    "order",
    "int32",
    ("run", "field"),
    "the source's order: each run's first row (-1 for none) and length",
    compressed=True,
)
SLOTS = Spec(
    "slots", "int32", ("slot", "field"), "each slot that is not its own row, and its row (-1 if gone)", compressed=True
)
COPY_LINKS = Spec(
    "copies/links",
    "int32",
    ("pair", "end"),
    "slots of near copies: in a base its own, and otherwise those found since",
    compressed=True,
)
COPY_RULE = Spec("copies/rule", "float64", ("field",), "the ratio and the radius that make a near copy")
GENERATION = (IDS, KEYS, STAMPS, EMBEDDINGS, MEMBERS, ORDER, *SKIPS, ALIASES, COPY_LINKS)
LOOKUP = (LOOKUP_KEYS, LOOKUP_ROWS)
FEATURES = Spec("features", "float32", ("item", "feature"), "by row. They are computed when read, and no longer stored")

VECTORS = Spec("vectors", "float32", ("item", "axis"), "the vectors, sorted by cell", compressed=True)
ROWS = Spec("rows", "int32", ("item",), "the slot of each", compressed=True)
NAMES = Spec("names", "str", ("item",), "the id of each", compressed=True)
STARTS = Spec("starts", "int64", ("bound",), "where each cell starts")
CENTROIDS = Spec("centroids", "float32", ("cell", "axis"), "the cells' centres, sorted by district")
DISTRICTS = Spec("districts", "float32", ("district", "axis"), "the centres of runs of nearby cells")
DISTRICT_STARTS = Spec("district_starts", "int64", ("bound",), "where each district's cells start")
PROBE_RANKS = Spec(
    "probe_ranks",
    "int64",
    ("query", "neighbor"),
    "how many cells a sample probed before each neighbour's",
    compressed=True,
)
GRAPH = Spec(
    "graph", "int32", ("item", "neighbor"), "positions of each item's nearest, if LSML needed them", compressed=True
)
GONE = Spec(
    "gone", "int32", ("item", "field"), "beside `slots`: the layer and position of each that is gone", compressed=True
)
SEARCH = (VECTORS, ROWS, NAMES, STARTS, CENTROIDS, DISTRICTS, DISTRICT_STARTS, PROBE_RANKS, GRAPH, GONE)

MEAN = Spec("mean", "float64", ("input",), "subtracted first")
MATRIX = Spec("matrix", "float64", ("input", "output"), "then multiplied; absent for the identity")
LANDMARKS = Spec("landmarks", "float64", ("input", "axis"), "centres of the RBF kernel, in a kernel step")
OUTPUTS = Spec(
    "outputs", "float32", ("item", "axis"), "where a local step put each item, unless it is the last", compressed=True
)
STEP = (MEAN, MATRIX, LANDMARKS, OUTPUTS)

GLOBS = Spec("globs", "str", ("glob",), "what every view leaves out of the source", compressed=True)

SKETCHES = "copies/sketches"  # the group of the search index by which copies of pictures are found
REDUCTION = "model/reduction"  # the group of the PCA


def space_group(number: int) -> str:
    """Name a space's group. Space 0 holds the features, and each step of the chain leads to the next."""
    return f"search/{number}"


def step_group(number: int) -> str:
    return f"model/{number}"


def vectors_of(space: int) -> Spec:
    """Declare a space's vectors. Features stay raw: they hardly compress, and a night reads nearly all of them."""
    return replace(VECTORS.under(space_group(space)), compressed=space > 0)
