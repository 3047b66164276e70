"""`--device`: choose where an extractor's models run."""

import logging
from dataclasses import replace
from typing import TypeVar

from lsml_dask.compute.cards import call_each, find_cards
from lsml_dask.compute.workspace import Executor
from lsml_dask.errors import InputError, LsmlError
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.joined import Joined
from lsml_dask.features.pretrained import Pretrained

log = logging.getLogger(__name__)

E = TypeVar("E", bound=Extractor | None)


def on_device(extractor: E, device: str | None, executor: Executor | None = None, tasks: int = 1) -> E:
    """Return the extractor with one copy of its models on each GPU that can run them, or else on the CPU.

    `tasks` is how many tasks of `executor` are about to use it. With no executor, it is for this process.
    """
    if not isinstance(extractor, Joined) or not extractor.models or not tasks:
        return extractor
    if device == "cpu":
        return replace(extractor, device="cpu")  # type: ignore[return-value]
    if device != "cuda" and executor is None:
        return extractor  # It takes the best device when it first describes a picture.
    found = find_cards(executor, tasks, is_required=device == "cuda")
    faults = call_each(found, _fault, extractor.models)
    cards = tuple(card for card, fault in zip(found, faults, strict=True) if fault is None)
    reasons = [f"{card}: {fault}" for card, fault in zip(found, faults, strict=True) if fault]
    if device == "cuda" and not cards:
        reason = reasons[0] if reasons else "No NVIDIA card is visible where the tasks run."
        raise InputError(f"--device cuda: no GPU can run the model. {reason} Leave --device out to use the CPU.")
    for reason in reasons:
        log.warning("The model runs on %s, and not on %s", "the other GPUs" if cards else "the CPU", reason)
    placed = replace(extractor, cards=cards, device="cpu" if found else "auto")
    if cards:
        for model in placed.models:
            _ = model.preprocessing  # It travels with the tasks, so that only a card's worker needs the model's files.
    return placed  # type: ignore[return-value]


def _fault(device: str, models: list[Pretrained]) -> str | None:
    """Load the models on a device and try them. Return why that failed, if it did."""
    try:
        for model in models:
            model.network(device)
    except LsmlError as error:
        return str(error)
    return None
