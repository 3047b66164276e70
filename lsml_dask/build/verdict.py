"""What a run says about what it learned, in the words of someone who marks pictures."""

from collections.abc import Sequence

import numpy as np

from lsml_dask.build.mixture import Mixture, meaning
from lsml_dask.errors import plural
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.auto.choice import Effect
from lsml_dask.storage.manifests import GenerationManifest, Recipe, Taught

_EFFECTS = {
    Effect.BETTER: "What was learned also holds for items that you did not judge.",
    Effect.WORSE: "Learning them makes the results for other items worse.",
    Effect.UNKNOWN: "",
}


def counted(feedback: Feedback) -> Taught:
    return Taught(
        labels=len(feedback.labelled),
        similar=len(feedback.similar),
        dissimilar=len(feedback.dissimilar),
        triplets=len(feedback.triplets),
    )


def verdict(taught: Taught, kinds: Sequence[str], about: str, effect: Effect, *, has_learned: bool) -> str:
    """Return the run's last words. `kinds` are those that were named in words, and `about` is a sentence or empty."""
    counts = {"label": taught.labels, "mark": taught.similar + taught.dissimilar, "triplet": taught.triplets}
    sources = [plural(count, noun) for noun, count in counts.items() if count]
    if kinds:
        sources.append(f"the model's guesses for {plural(len(kinds), 'kind')} named in words")
    if not sources:
        opening = "There are no marks or labels to learn from yet."
    elif has_learned:
        opening = f"Learned from {_listed(sources)}."
    else:
        opening = f"Learned nothing from {_listed(sources)}."
    return " ".join(filter(None, [opening, about, _EFFECTS[effect]]))


def without_refit(fitted: GenerationManifest) -> str:
    """Return the last words of a run that kept the fit of this generation."""
    return f"Kept what generation {fitted.generation} learned. {fitted.about}".strip()


def understanding(recipe: Recipe, mixture: Mixture, taught: Taught, *, is_blind: bool) -> str:
    """Say what similar is about in this view, or that the features cannot tell. With one facet, say only the latter."""
    has_marks = taught.similar + taught.dissimilar + taught.triplets > 0
    yours = "Your marks" if has_marks else "Your labels" if taught.labels else "The kinds that you named"
    if is_blind:
        return f"These features cannot tell what {yours[0].lower()}{yours[1:]} are about: try {_to_try(recipe)}."
    if len(recipe.facets) == 1:
        return ""
    leading = [number for number in np.argsort(-mixture.shares, kind="stable") if mixture.shares[number]]
    topics = _listed([f"{meaning(recipe.facets[number])} ({mixture.shares[number]:.0%})" for number in leading])
    if mixture.shares[mixture.is_fixed].any() or mixture.is_fixed.sum() == len(recipe.facets) - 1:
        return f"With the shares that you set, similar is about {topics}."
    if mixture.is_understood:
        return f"{yours} are mostly about {topics}."
    return f"So far, similar is about {meaning(recipe.facets[leading[0]])}."


def _to_try(recipe: Recipe) -> str:
    """Name the features that would add most to these."""
    if not recipe.has_pictures:
        return "vectors from another model, or the pictures themselves with --features photo"
    names = {facet.name for facet in recipe.facets}
    if not {"dino", "look", "ccv"} <= names:
        return "--features photo, which knows subject, look and colour"
    if "siglip" not in names:
        return "--features photo+siglip"
    return "adding a model that knows your field, as in --features photo+hf:MODEL"


def _listed(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
