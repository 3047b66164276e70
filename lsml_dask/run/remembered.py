"""The settings of a run: those that the store remembers, with those that were given on top."""

import logging
import os
from dataclasses import dataclass

from lsml_dask.errors import InputError
from lsml_dask.features.registry import EXTRACTORS, anchored, parse_extractor
from lsml_dask.methods.chains import AUTO, Learner, parse_chain
from lsml_dask.methods.registry import METHODS
from lsml_dask.settings import GraphOptions, Request, Settings, checked_options, path_settings
from lsml_dask.storage.locations import absolute, is_url
from lsml_dask.storage.manifests import INSIDE, GenerationManifest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resolved:
    settings: Settings
    chain: list[Learner] | None  # None for auto
    graph: GraphOptions


def resolve_settings(request: Request, remembered: Settings) -> Resolved:
    """Refuses whatever could never apply."""
    settings = remembered.updated(_anchored(request.settings), request.unset or [])
    _check_files(settings, request)
    _warn_of_dropped(remembered, settings, request)
    chain, graph = parse_chain(settings.method or AUTO, settings.overrides), _checked_overrides(settings)
    if chain is not None:
        for name in request.overrides.keys() & METHODS.keys() - {learner.name for learner in chain}:
            log.warning("--set %s.… has no effect, since the method is %s.", name, settings.method)
    return Resolved(settings, chain, graph)


def inherited(manifest: GenerationManifest) -> Settings:
    """The settings of a generation that say which items there are and how they are described."""
    settings = Settings(**manifest.settings)
    columns = {"id_column", "path_column", "vector_column", "host_connections", "keep_column"}
    kept = settings.model_dump(include={"features", "exclude", "metadata", *columns})
    return Settings(**kept, set=[text for text in settings.set or [] if text.partition(".")[0] in EXTRACTORS] or None)


def _anchored(settings: Settings) -> Settings:
    given = {name: paths for name in path_settings() if (paths := getattr(settings, name))}
    paths = {name: [p if p.startswith(INSIDE) else absolute(p) for p in values] for name, values in given.items()}
    return settings.model_copy(update=paths | {"features": settings.features and anchored(settings.features)})


def _warn_of_dropped(remembered: Settings, settings: Settings, request: Request) -> None:
    """A flag that can be repeated replaces its whole list, where a user may have meant to add to it."""
    for name in (*path_settings(), "exclude", "keep_column"):
        dropped = [value for value in getattr(remembered, name) or [] if value not in (getattr(settings, name) or [])]
        dropped, flag = [value for value in dropped if not value.startswith(INSIDE)], name.replace("_", "-")
        if dropped and getattr(request, name):
            log.warning(
                "--%s replaces what the store remembered, so this is dropped: %s. To keep it, give --%s for it too.",
                *(flag, ", ".join(dropped), flag),
            )


def _check_files(settings: Settings, request: Request) -> None:
    for name in path_settings():
        for path in getattr(settings, name) or []:
            if not is_url(path) and not path.startswith(INSIDE) and not os.path.exists(path):
                advice = f" An earlier run named it: put it back, or forget it with --unset {name}."
                raise InputError(f"The {name} file {path} does not exist.{'' if getattr(request, name) else advice}")


def _checked_overrides(settings: Settings) -> GraphOptions:
    """Refuse a `--set` or `--features` that could never apply, and return the graph's options."""
    overrides = settings.overrides
    if settings.features:
        parse_extractor(settings.features, overrides)
    for scope, values in overrides.items():
        if scope in METHODS:
            Learner.of(scope, values)
        elif scope in EXTRACTORS:
            checked_options(EXTRACTORS[scope], values, scope)
        elif scope != "graph":
            raise InputError(
                f"--set {scope}.…: there is no {scope!r}. Use: {', '.join([*METHODS, *EXTRACTORS])}, graph."
            )
    return checked_options(GraphOptions, overrides.get("graph", {}), "graph")
