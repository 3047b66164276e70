"""List a folder or a bucket in tasks, in the order of the ids.

A task searches some folders, and hands back those that it has no time for. They are shared out in the next round.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, groupby
from pathlib import PurePath
from typing import Any

from lsml_dask.arrays import spans
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.ids import escape
from lsml_dask.sources.exclusions import Exclusions
from lsml_dask.sources.files import FileListing
from lsml_dask.sources.find import Branch, examine, is_hidden, scan_bucket, scan_folder
from lsml_dask.sources.pages import Listed, Page, paged
from lsml_dask.storage.locations import is_url

Scan = Callable[[Exclusions, Branch], Iterable[Listed | Branch]]

_FOLDERS_A_TASK = 64


def list_folder(workspace: Workspace, source: str, globs: Sequence[str], store: str) -> FileListing:
    """List the images below a folder. Linked folders go last and none is entered twice, so real paths name items."""
    shelf = workspace.shelf()
    root = os.path.realpath(source)
    exclude = Exclusions(globs, source)
    scan: Scan = partial(scan_bucket, source) if is_url(source) else scan_folder
    found: list[Page | Branch] = [Branch("", root)]
    entered = {root: "", os.path.realpath(store): ""}
    while branches := [item for item in found if isinstance(item, Branch)]:
        if all(branch.is_link for branch in branches):
            followed = set(_followed(branches, root, entered, exclude))
            found = [item for item in found if isinstance(item, Page) or item in followed]
            found = [item if isinstance(item, Page) else item._replace(is_link=False) for item in found]
        found = _round(workspace, found, scan, exclude, frozenset(entered), shelf)
    pages = [item for item in found if isinstance(item, Page)]
    if pages:
        exclude.warn_of_unused()
    return FileListing.of(workspace, source, source, pages, None if is_url(source) else partial(_examined, source))


def _examined(root: str, entry: Listed) -> Listed:
    return entry if entry.fault else examine(os.path.join(root, entry.path), entry)


def _followed(links: list[Branch], root: str, entered: dict[str, str], exclude: Exclusions) -> Iterator[Branch]:
    """Yield the links that lead somewhere new, nearest the top first, and add each to `entered` by its real path."""
    for link in sorted(links, key=lambda link: (link.path.count("/"), link.path)):
        real = PurePath(link.real)
        tops = (top for top in (real, *real.parents) if str(top) in entered)
        is_seen = any(not is_hidden(f"{entered[str(top)]}{real.relative_to(top)}", exclude) for top in tops)
        if not is_seen and not PurePath(root).is_relative_to(real):
            entered[link.real] = link.path
            yield link


def _round(
    workspace: Workspace,
    found: list[Page | Branch],
    scan: Scan,
    exclude: Exclusions,
    entered: frozenset[str],
    shelf: Shelf,
) -> list[Page | Branch]:
    """Put what each branch holds in its place. Slips go along, so that they end up in full pages."""
    jobs: list[list[Page | Branch]] = []
    for _, group in groupby(found, key=lambda item: isinstance(item, Branch) or item.is_slip):
        run = list(group)
        jobs += [run[span] for span in spans(len(run), min(max(len(found) // 64, 16), 256))]
    is_open = [any(isinstance(item, Branch) and not item.is_link for item in job) for job in jobs]
    searched = workspace.run("list", _search, list(compress(jobs, is_open)), scan, exclude, entered, shelf)
    exclude.used.update(*(used for _, used in searched))
    results = (items for items, _ in searched)
    return list(
        chain.from_iterable(next(results) if was_open else job for job, was_open in zip(jobs, is_open, strict=True))
    )


def _search(
    items: list[Page | Branch], scan: Scan, exclude: Exclusions, entered: frozenset[str], shelf: Shelf
) -> tuple[list[Page | Branch], set[str]]:
    """Search as many of these folders as one task should. Return what was found, and the globs that matched."""
    budget = _FOLDERS_A_TASK

    def contents(branch: Branch) -> Iterator[Listed | Branch]:
        nonlocal budget
        budget -= 1
        for entry in sorted(scan(exclude, branch), key=lambda entry: escape(entry.path)):
            if isinstance(entry, Listed) or entry.is_link:
                yield entry
            elif entry.real not in entered:
                yield from contents(entry) if budget > 0 else [entry]

    entries = chain.from_iterable(
        item.read() if isinstance(item, Page) else [item] if item.is_link else contents(item) for item in items
    )
    found: list[Page | Branch] = []
    for is_branch, group in groupby(entries, key=lambda entry: isinstance(entry, Branch)):
        alike: Iterator[Any] = group
        found += alike if is_branch else paged(shelf, alike)
    return found, exclude.used
