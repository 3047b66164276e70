"""What the two kinds of pretrained model share: their identity, loading once in a process, and batches."""

import hashlib
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
from PIL import Image
from pydantic import Field

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError, LsmlError
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.preprocessing import Preprocessing

log = logging.getLogger(__name__)

Depth = int | None  # the block after which a vector is read, or None for the model's output
# From framed pictures to a matrix for each depth. It raises MemoryError if its device cannot hold so many.
Network = Callable[[Sequence[Array], Sequence[Depth]], list[Array]]

CPU_BATCH = 16
CARD_BATCH = 256


@dataclass
class Loaded:
    network: Network
    most_pictures: int = 1 << 20  # that its device can hold at once, as far as is known


_loaded: dict[tuple["Pretrained", str], Loaded] = {}
_loading = threading.RLock()


@dataclass(frozen=True)
class Pretrained(Extractor):
    """A model's pooled output, scaled to unit length.

    Its work has two halves. Any core can make a picture `framed`, as bytes. `run` needs the model, and a device.
    """

    model: str = ""
    identity: str = ""  # a digest of the weights and the preprocessing: other files would give other features
    batch_size: Annotated[int, Field(ge=1)] | None = None  # if not what suits the device

    short_side = 512
    most_rows = 128
    # `identity` tells models apart, wherever their files lie.
    incidental: ClassVar[tuple[str, ...]] = ("model", "batch_size")
    extra: ClassVar[str]  # the package's extra that installs the libraries
    libraries: ClassVar[tuple[str, ...]]

    def files(self) -> list[Path]:
        """Return the files that decide the vectors, and fetch them if need be."""
        raise NotImplementedError

    def devices(self) -> list[str]:
        """Return the accelerators that this process might run the model on."""
        raise NotImplementedError

    def load(self, device: str) -> Network:
        raise NotImplementedError

    @cached_property
    def preprocessing(self) -> Preprocessing | None:
        """How pictures are framed and normalised, or None if only the model's own code can do that."""
        raise NotImplementedError

    @property
    def depth(self) -> Depth:
        return None

    @property
    def whole(self) -> Self:
        """The same model, read at its output."""
        return self

    @property
    def rounding(self) -> float:
        """How far apart two vectors of one picture may lie, at unit length."""
        return 1e-3

    def resolved(self, stack_shape: tuple[int, ...] | None, earlier: Extractor | None = None) -> Self:
        return replace(self, identity=self._digest())

    def width(self) -> int:
        network = self._tried("cpu")  # and not kept, since the tasks may run elsewhere
        with self._explained():
            return network([self.framed(probe())], [self.depth])[0].shape[1]

    def describe(self, images: Iterable[Array]) -> Array:
        return self.run("auto", list(map(self.framed, images)), [self.depth])[0]

    def framed(self, image: Array) -> Array:
        """Return an image as the bytes that the model is shown."""
        pixels = self.rgb(image)
        return self.preprocessing.framed(pixels) if self.preprocessing else pixels

    def run(self, device: str, pictures: Sequence[Array], depths: Sequence[Depth]) -> list[Array]:
        """Return the unit vectors of framed pictures at each depth. Batches shrink until the device can hold them."""
        loaded = self.network(device)
        batches = []
        while pictures:
            size = min(len(pictures), loaded.most_pictures)
            try:
                batches.append(loaded.network(pictures[:size], depths))
                pictures = pictures[size:]
            except MemoryError:
                if size == 1:
                    raise self._out_of_memory() from None
                loaded.most_pictures = size // 2
        return [self.unit(np.concatenate(rows)) for rows in zip(*batches, strict=True)]

    def unit(self, rows: Array) -> Array:
        """Scale the model's vectors to unit length, and refuse any that are not finite."""
        rows = rows.astype(np.float32)
        if not np.isfinite(rows).all():
            raise InputError(f"The model {self.model} returned NaN or infinity.")
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)

    def network(self, device: str) -> Loaded:
        """Return this process's one copy of the model on a device. "auto" is the best device that can run it."""
        key = replace(self.whole, batch_size=None), device
        with _loading:
            if key not in _loaded:
                _loaded[key] = self._on_best_device() if device == "auto" else Loaded(self._tried(device))
            return _loaded[key]

    def _on_best_device(self) -> Loaded:
        self.check_files()
        faults = []
        for device in self.devices():
            try:
                return self.network(device)
            except LsmlError as error:
                faults.append(f"{device}: {error}")
        loaded = self.network("cpu")  # If the model is at fault, this says so.
        if faults:
            log.warning("The model runs on the CPU, and not on %s", faults[0])
        return loaded

    def _tried(self, device: str) -> Network:
        """Load the model, and make sure that it runs there and gives one picture one vector."""
        self.check_files()
        with self._explained():
            network = self.load(device)
            one, other = network([self.framed(probe())] * 2, [None])[0]
        if np.linalg.norm(one - other) > self.rounding * np.linalg.norm(one):
            raise InputError(
                f"The model {self.model} gives one picture another vector each time, as random masks or dropout do. "
                "Save or export it without them."
            )
        return network

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a library's failure to load or try the model into a message for the user."""
        try:
            yield
        except MemoryError:
            raise self._out_of_memory() from None
        except LsmlError:
            raise
        except Exception as error:  # The libraries' errors share no base class.
            raise InputError(f"{self.failure}: {gist(error)}") from None

    @property
    def failure(self) -> str:
        """How the message begins if the model cannot be used."""
        return f"Cannot load {self.model}"

    def _out_of_memory(self) -> LsmlError:
        return LsmlError(
            f"There is too little free memory to run {self.model} on one picture. Free some and run again, or, if it "
            "is a GPU's memory, add --device cpu."
        )

    def check_files(self) -> None:
        """Refuse a model whose files are not those that the index was built with."""
        if self.identity and self._digest() != self.identity:
            raise InputError(
                f"The model {self.model} is not the one that the index was built with: its files differ. "
                "Put the old files back, or run `lsml index` to describe every image anew."
            )

    def check_libraries(self) -> None:
        if missing := [name for name in self.libraries if find_spec(name) is None]:
            raise InputError(
                f"These features need {' and '.join(missing)}. Install the extra lsml-dask[{self.extra}]: "
                f"in the checkout, pip install '.[{self.extra}]'."
            )

    def _digest(self) -> str:
        self.check_libraries()
        digest = hashlib.sha256()
        for path in self.files():
            status = path.stat()
            digest.update(_file_digest(path, status.st_ino, status.st_size, status.st_ctime_ns))
        return digest.hexdigest()


@lru_cache(256)
def _file_digest(path: Path, *state: int) -> bytes:
    """Hash a file once for as long as its `state` lasts, since weights can be gigabytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def probe() -> Array:
    """Return a picture to try a model on."""
    colours = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    return np.asarray(Image.fromarray(colours).resize((224, 224)))


def pooled(output: Array, *, has_class_token: bool) -> Array:
    """Return one row for each picture, from (batch, width), (batch, token, width) or (batch, width, y, x)."""
    if output.ndim == 3:
        return output[:, 0] if has_class_token else output.mean(1)
    return output.mean((2, 3)) if output.ndim == 4 else output


def gist(error: BaseException) -> str:
    """Return the first paragraph of a library's message, on one line. Libraries wrap theirs in mid-sentence."""
    paragraph = " ".join(str(error).strip().partition("\n\n")[0].split()) or type(error).__name__
    return paragraph if paragraph.endswith((".", "?", "!")) else f"{paragraph}."
