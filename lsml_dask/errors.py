"""The failures that a caller can tell apart."""


class LsmlError(Exception):
    """A failure whose message is all that the user needs. Exit status 1."""


class InputError(LsmlError, ValueError):
    """Bad input, or input past a stated limit. Trying again will not help. Exit status 2."""


class DamagedStore(LsmlError):
    """A file of the store is missing, or is not what was written."""


class Collected(DamagedStore):
    """A reader outlived its generation. Nothing is wrong with the store."""


class CommitConflict(LsmlError):
    """Another run committed first."""


def check_limit(count: int, limit: int, what: str, advice: str) -> None:
    """Refuse a size before its memory is taken."""
    if count > limit:
        raise InputError(f"{count:,} {what} is past the limit of {limit:,}. {advice}")
