"""The settings of a run: those that the store remembers, with those that were given on top."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress

import numpy as np

from lsml_dask.errors import InputError
from lsml_dask.features.registry import SCOPES, anchored, parse_extractor
from lsml_dask.ids import SPELLING_MASK, keys_of
from lsml_dask.index.exclusions import stored_exclusions
from lsml_dask.methods.chains import AUTO, Learner, parse_chain
from lsml_dask.methods.registry import METHODS
from lsml_dask.methods.shares import fixed_shares
from lsml_dask.settings import GraphOptions, Request, Settings, checked_options, path_settings
from lsml_dask.storage.commits import Commit
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import absolute, is_url
from lsml_dask.storage.manifests import INSIDE
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)


# The settings that say which items there are and how they are described, as against what is learned from them.
OF_THE_ITEMS = {
    *("features", "cosine", "exclude", "metadata", "keep_column"),
    *("id_column", "path_column", "vector_column", "host_connections"),
}
GIVEN_TABLE = f"{INSIDE}given"  # stands for the tables that Python gave, until the store keeps them


@dataclass(frozen=True)
class Resolved:
    settings: Settings
    chain: list[Learner] | None  # None for auto
    graph: GraphOptions

    @classmethod
    def of(cls, settings: Settings) -> "Resolved":
        """Parse the settings, and refuse whatever could never apply."""
        return cls(settings, parse_chain(settings.method or AUTO, settings.overrides), _checked_overrides(settings))

    @property
    def needs_grid(self) -> bool:
        return any(learner.method.needs_grid for learner in self.chain or [])

    @property
    def dim(self) -> int | None:
        """The width that is asked for, or None if it follows the data."""
        return 0 if self.settings.dim is None and self.needs_grid else self.settings.dim


def remembered_settings(store: Store, head: Commit, previous: Generation | None) -> Settings:
    """Return the view's last settings, with the store's exclusions.

    A new view reads and describes the source as the first view does, so that they share their segments.
    """
    settings = Settings()
    if previous:
        settings = Settings(**previous.manifest.settings)
    elif others := [other for name, other in store.current_generations(head).items() if name != store.view]:
        first = Settings(**others[0].manifest.settings)
        assignments = [text for text in first.set or [] if text.partition(".")[0] in SCOPES]
        settings = Settings(**first.model_dump(include=OF_THE_ITEMS), set=assignments or None)
    return settings.model_copy(update={"exclude": stored_exclusions(store, head) or None})


def resolve_settings(request: Request, remembered: Settings, given_tables: Iterable[str], head: Commit) -> Resolved:
    """Put the request on top of what is remembered. `given_tables` names the settings for which Python gave tables."""
    request = request.model_copy(update={name: [GIVEN_TABLE, *(getattr(request, name) or [])] for name in given_tables})
    settings = remembered.updated(_anchored(request.settings), request.unset or [])
    if settings.exclude:  # a forgotten id is out already, and must not be written down again
        is_forgotten = np.isin(keys_of(settings.exclude) | SPELLING_MASK, head.forgotten_keys | SPELLING_MASK)
        settings = settings.model_copy(update={"exclude": list(compress(settings.exclude, ~is_forgotten)) or None})
    _check_files(settings, request)
    _warn_of_dropped(remembered, settings, request)
    resolved = Resolved.of(settings)
    if resolved.chain is not None:
        for name in request.overrides.keys() & METHODS.keys() - {learner.name for learner in resolved.chain}:
            log.warning("--set %s.… has no effect, since the method is %s.", name, settings.method)
    return resolved


def _anchored(settings: Settings) -> Settings:
    """Make every path absolute, so that a later run finds it from any folder."""
    paths = {
        name: [path if path.startswith(INSIDE) else absolute(path) for path in getattr(settings, name)]
        for name in path_settings()
        if getattr(settings, name)
    }
    return settings.model_copy(update=paths | {"features": settings.features and anchored(settings.features)})


def _warn_of_dropped(remembered: Settings, settings: Settings, request: Request) -> None:
    """Warn where a flag has replaced a remembered list, since the user may have meant to add to it."""
    for name in (*path_settings(), "keep_column"):
        dropped = [value for value in getattr(remembered, name) or [] if value not in (getattr(settings, name) or [])]
        dropped = [value for value in dropped if not value.startswith(INSIDE)]
        flag = name.replace("_", "-")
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
        elif scope in SCOPES:
            checked_options(SCOPES[scope], values, scope)
        elif scope == "shares":
            fixed_shares(values)
        elif scope != "graph":
            raise InputError(
                f"--set {scope}.…: there is no {scope!r}. Use: {', '.join([*METHODS, *SCOPES])}, shares, graph."
            )
    return checked_options(GraphOptions, overrides.get("graph", {}), "graph")
