"""The one sentence that a run ends with."""

from lsml_dask.errors import plural
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.auto.choice import Effect
from lsml_dask.methods.chains import NONE
from lsml_dask.storage.manifests import GenerationManifest, Taught

_TRIED = {
    Effect.BETTER: "hidden feedback got better",
    Effect.WORSE: "hidden feedback got worse",
    Effect.UNKNOWN: "cannot tell yet from hidden feedback whether learning helps",
}


def counted(feedback: Feedback) -> Taught:
    return Taught(
        labels=len(feedback.labelled),
        similar=len(feedback.similar),
        dissimilar=len(feedback.dissimilar),
        triplets=len(feedback.triplets),
    )


def verdict(taught: Taught, method: str, effect: Effect) -> str:
    nouns = "label", "similar pair", "dissimilar pair", "triplet"
    counts = [plural(n, noun) for (_, n), noun in zip(taught, nouns, strict=True) if n]
    what = " and ".join(filter(None, [", ".join(counts[:-1]), *counts[-1:]])) or "no feedback"
    if method == NONE and not counts:
        return "Had no feedback, kept plain distance, and cannot tell yet what labels, pairs or clicks would change."
    if method != NONE:
        return f"Learned from {what}, chose {method}, and {_TRIED[effect]}."
    return f"Had {what}, kept plain distance, {'since' if effect is Effect.WORSE else 'and'} {_TRIED[effect]}."


def without_refit(fitted: GenerationManifest) -> str:
    return (
        f"Learned nothing anew, kept {'plain distance' if fitted.method == NONE else fitted.method} from generation "
        f"{fitted.generation}, and cannot tell yet what later feedback would change."
    )
