"""The files of a model in Hugging Face's layout: in a folder, in the hub's cache, or fetched by name."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lsml_dask.errors import InputError
from lsml_dask.version import __version__

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
PROCESSOR = "processor_config.json"

_WEIGHTS = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"
_TOKENIZER = "tokenizer_config.json"
_VOCABULARIES = "tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "sentencepiece.bpe.model"
_TOKENIZER_EXTRAS = "merges.txt", "special_tokens_map.json", "added_tokens.json"
_NEEDED = f"{CONFIG}, all its safetensors weights, and {PREPROCESSOR} or {PROCESSOR}"

_downloading = threading.Lock()

Fetch = Callable[[str], Path | None]  # from a file's name to its path, or None if the model has no such file


def model_files(model: str, revision: str | None) -> list[Path]:
    """Return a model's config, then its image settings if it has any, then its weights."""
    folder = _folder(model, revision, _files_in, _fetch_model)
    if files := _files_in(folder):
        return files
    if Path(model).is_dir():
        raise InputError(f"The folder {model} is no model: that needs {_NEEDED}.")
    raise InputError(f"Cannot get the model {model}: it lacks one of {_NEEDED}.")


def tokenizer_folder(model: str, revision: str | None) -> Path:
    """Return the model's folder, with its tokenizer in it."""
    folder = _folder(model, revision, _has_tokenizer, _fetch_tokenizer)
    if not _has_tokenizer(folder):
        raise InputError(f"The model {model} has no tokenizer, so it cannot read words. Save its processor beside it.")
    return folder


def _folder(
    model: str, revision: str | None, is_whole: Callable[[Path], object], fetch_all: Callable[[Fetch], None]
) -> Path:
    """Find a model's folder, and fetch what it lacks.

    The cache goes first: a nightly run should neither ask the network nor change its model unbidden.
    """
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, CONFIG, revision=revision)
        if isinstance(cached, str) and is_whole(Path(cached).parent):
            return Path(cached).parent
        folder = _download(model, revision, CONFIG).parent
        fetch_all(lambda name: _download_if_there(model, folder.name, name))  # The folder is named after the commit.
    except Exception as error:  # The hub's errors share no base class.
        reason = " ".join(str(error).split()).rstrip(".") + "."
        if variables := [name for name in os.environ if name.lower().endswith(("_proxy", "hf_endpoint"))]:
            reason += f" The download goes by {', '.join(sorted(variables))}."
        raise InputError(f"Cannot get the model {model}{f' at {revision}' if revision else ''}: {reason}") from None
    return folder


def _files_in(folder: Path) -> list[Path]:
    """List a model's files, or none unless all are there. An interrupted download leaves some of the shards."""
    config = folder / CONFIG
    index = folder / _SHARD_INDEX
    is_sharded = index.exists() and not (folder / _WEIGHTS).exists()
    if not all((folder / name).exists() for name in [CONFIG, *(_shards(index) if is_sharded else [_WEIGHTS])]):
        return []
    settings = settings_file(folder)
    if settings is None and not is_timm(config):
        return []
    files = [config, settings, *sorted(folder.glob("model*.safetensors")), index]
    return [path for path in files if path and path.exists()]


def _fetch_model(fetch: Fetch) -> None:
    """Fetch a model's files. The weights come last, so that a folder which has them all has everything."""
    fetch(PREPROCESSOR)
    fetch(PROCESSOR)
    if fetch(_WEIGHTS) is None and (index := fetch(_SHARD_INDEX)):
        for name in _shards(index):
            fetch(name)


def _shards(index: Path) -> list[str]:
    return sorted(set(json_object(index).get("weight_map", {}).values())) or [_WEIGHTS]


def _has_tokenizer(folder: Path) -> bool:
    return (folder / _TOKENIZER).exists() and any((folder / name).exists() for name in _VOCABULARIES)


def _fetch_tokenizer(fetch: Fetch) -> None:
    """Fetch a tokenizer's files. Its config comes last, so that a folder which has that has everything."""
    for name in (*_VOCABULARIES, *_TOKENIZER_EXTRAS, _TOKENIZER):
        fetch(name)


def _download(model: str, revision: str | None, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    with _without_telemetry():
        path = hf_hub_download(model, name, revision=revision, library_name="lsml-dask", library_version=__version__)
    return Path(path)


def _download_if_there(model: str, revision: str, name: str) -> Path | None:
    try:
        return _download(model, revision, name)
    except Exception as error:
        # A mirror answers a bare 404, which the library reports as the cause of an error of its own.
        responses = [getattr(cause, "response", None) for cause in (error, error.__cause__)]
        if any(response is not None and response.status_code == 404 for response in responses):
            return None
        raise


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """Keep the library from reporting on this machine during our download. No argument of its calls does that."""
    from huggingface_hub import constants

    with _downloading:
        before = constants.HF_HUB_DISABLE_TELEMETRY
        constants.HF_HUB_DISABLE_TELEMETRY = True
        try:
            yield
        finally:
            constants.HF_HUB_DISABLE_TELEMETRY = before


def settings_file(folder: Path) -> Path | None:
    """Return the file in a folder that says how pictures are prepared, if there is one."""
    if (nested := folder / PROCESSOR).exists() and image_settings(nested):
        return nested
    return folder / PREPROCESSOR if (folder / PREPROCESSOR).exists() else None


def image_settings(path: Path) -> dict[str, Any]:
    """Read a `preprocessor_config.json`, or the same settings where transformers 5 nests them."""
    settings = json_object(path)
    return settings.get("image_processor", {}) if path.name == PROCESSOR else settings


def is_timm(config: Path) -> bool:
    """Tell whether a config is that of a timm model, whose preprocessing it holds too."""
    return "pretrained_cfg" in json_object(config)


def json_object(path: Path) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    raise InputError(f"{path} is not a JSON object. Mend it, or fetch the model again.")
