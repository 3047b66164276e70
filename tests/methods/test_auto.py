import numpy as np
import pytest

from lsml_dask.compute.workspace import Workspace
from lsml_dask.estimators.base import feedback_of
from lsml_dask.evaluate import holdout, purity_curve, sample_labels, sample_pairs
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.auto import trials
from lsml_dask.methods.auto.choice import Effect, _best, appraise, choose
from lsml_dask.methods.chains import Learner, chain_name, fit_chain, parse_chain
from lsml_dask.methods.lsml import separation
from lsml_dask.neighbors.space import Space
from tests.support import blobs, judged_lists, masked_blobs, nearest

POINTS, LABELS = masked_blobs()
SPACE = Space(Workspace(), POINTS)
SIMILAR, DISSIMILAR = judged_lists(POINTS, LABELS, 60)


def choice(points, labels=None, pairs=None):
    return choose(Space(Workspace(), points.astype(np.float32)), feedback_of(len(points), labels, pairs, None), {})


def gain(feedback, made):
    untaught = np.setdiff1d(np.arange(900), feedback.taught)
    embedding = fit_chain(SPACE, feedback, made.chain).spaces[-1]
    return purity_curve(embedding.table[:], LABELS, 20, untaught)[-1] - purity_curve(POINTS, LABELS, 20, untaught)[-1]


def test_a_global_metric_is_chosen_where_one_direction_is_noise():
    points, labels = blobs(classes=6, spread=0.5)
    points[:, :3] += np.random.default_rng(1).normal(size=(300, 3)) * 100
    for made in (choice(points, pairs=sample_pairs(labels, 60)), choice(points, sample_labels(labels, 10))):
        assert (made.chain[0].name, made.effect) == ("weighted-rca", Effect.BETTER)
        assert [score.gain > 0.5 for score in made.scores if score.chosen] == [True]


def test_whitening_goes_first_where_classes_share_strong_variations_as_faces_share_lighting():
    points, labels = blobs(900, 30, 30, spread=1)
    rng = np.random.default_rng(1)
    lit = points + rng.normal(size=(900, 12)) @ rng.normal(size=(12, 30)) * 8
    made = choice(lit, sample_labels(labels, 6))
    assert chain_name(made.chain).startswith("rca,contrastive")
    assert not [score for score in made.scores if "weighted-rca" in score.method]  # the scales are all alike


@pytest.mark.parametrize(
    ("gains", "is_whole", "chosen"),
    [
        ({"kernel-rca,lsml": 0.72, "rca,lsml": 0.7}, False, "rca,lsml"),
        ({"kernel-rca,lsml": 0.72, "rca,lsml": 0.7}, True, "kernel-rca,lsml"),
        ({"kernel-rca,lsml": 0.9, "rca,lsml": 0.7}, False, "kernel-rca,lsml"),
        ({"lsml": 0.72, "rca,lsml": 0.7, "rca": 0.3}, False, "rca,lsml"),
        ({"lsml": 0.72, "rca,lsml": 0.7, "rca": 0}, False, "lsml"),
        ({"lsml": 0.9, "rca,lsml": 0.7, "rca": 0.3}, False, "lsml"),
    ],
)
def test_a_tie_goes_to_a_proven_linear_step_ahead_of_lsml(gains, is_whole, chosen):
    noises = np.random.default_rng(0).normal(0, 0.3, (len(gains), 200))
    samples = [gain + noise - noise.mean() for gain, noise in zip(gains.values(), noises, strict=True)]
    learners = {name: Learner.of(name, {}) for name in ("kernel-rca", "rca", "lsml")}
    chains = [[learners[name] for name in text.split(",")] for text in gains]
    tried = [trials.Trial(chain, sample, sample, sample) for chain, sample in zip(chains, samples, strict=True)]
    assert chain_name(_best(tried, mostly_near=False, is_whole=is_whole).chain) == chosen


def test_judged_results_teach_though_plain_distance_ranks_them_first():
    feedback = Feedback.of(similar=SIMILAR, dissimilar=DISSIMILAR)
    made = choose(SPACE, feedback, {})
    assert (chain_name(made.chain), made.effect) == ("contrastive,lsml", Effect.BETTER) and gain(feedback, made) > 0.2
    assert [score.score > 0.8 for score in made.scores if score.chosen and score.measure == "order"] == [True]


def test_clicks_do_not_hide_what_labels_and_random_pairs_prove():
    few = sample_labels(LABELS, 5)
    similar = np.vstack([SIMILAR, sample_pairs(LABELS, 30)])
    feedback = Feedback.of(np.flatnonzero(few >= 0), few[few >= 0], similar, DISSIMILAR)
    made = choose(SPACE, feedback, {})
    assert made.effect is Effect.BETTER and gain(feedback, made) > 0.2
    assert all(score.gain > 0 for score in made.scores if score.chosen)


def test_triplets_alone_teach():
    feedback = Feedback.of(triplets=holdout.comparisons(Feedback.of(similar=SIMILAR, dissimilar=DISSIMILAR)))
    made = choose(SPACE, feedback, {})
    assert made.effect is Effect.BETTER and gain(feedback, made) > 0.1


@pytest.mark.parametrize("seed", range(3))
def test_coin_flips_are_applied_with_caution_and_claim_nothing(seed):
    pairs = np.random.default_rng(seed).permutation(np.vstack([SIMILAR, DISSIMILAR]))
    made = choose(SPACE, Feedback.of(similar=pairs[:300], dissimilar=pairs[300:]), {})
    assert made.effect is Effect.UNKNOWN and made.chain[-1].options.pull == 0.5


def test_near_pairs_do_not_flatten_a_few_features_onto_a_sphere():
    rng = np.random.default_rng(0)
    labels = np.arange(150) % 3
    points = rng.normal(size=(150, 3)) * 0.2 + labels[:, None]  # the middle class lies at the mean
    space = Space(Workspace(), points.astype(np.float32))
    feedback = Feedback.of(similar=judged_lists(points, labels, 2)[0])
    chain = choose(space, feedback, {}).chain
    assert chain and purity_curve(fit_chain(space, feedback, chain).spaces[-1].table[:], labels, 20)[-1] > 0.99


def test_one_click_is_applied_and_two_distant_pairs_are_not():
    assert chain_name(choose(SPACE, Feedback.of(similar=SIMILAR[:1]), {}).chain) == "contrastive,lsml"
    made = choice(blobs()[0], pairs=[[0, 1], [4, 5]])
    assert (made.chain, made.scores) == ([], []) and "too little to test on" in made.notes[0]


@pytest.mark.parametrize("across", [None, 270], ids=["at random", "mostly across classes"])
def test_pairs_that_mean_nothing_leave_euclidean_distance_in_place(across):
    points, labels = blobs(600, 20, 10)
    pairs = sample_pairs(np.zeros(600), 100)
    if across:
        pairs = np.vstack([sample_pairs(labels, 300 - across), sample_pairs(labels, across, similar=False)])
    made = choice(points, pairs=pairs)
    assert made.chain == [] and "beyond the noise" in made.notes[0]
    assert len(made.scores) >= 6 and made.scores[0].chosen


def test_a_named_chain_is_told_when_it_does_harm():
    points, labels = blobs(600, 20, 2)
    space = Space(Workspace(), points.astype(np.float32))
    feedback = Feedback.of(similar=sample_pairs(labels, 200))
    effects = [appraise(space, feedback, parse_chain(name, {})).effect for name in ("mahalanobis", "none")]
    assert effects == [Effect.WORSE, Effect.UNKNOWN]
    assert (
        appraise(SPACE, Feedback.of(similar=sample_pairs(LABELS, 200)), parse_chain("rca", {})).effect is Effect.BETTER
    )


def test_too_many_dissimilar_pairs_are_sampled_with_a_note(monkeypatch):
    monkeypatch.setattr(separation, "MAX_PAIRS", 100)
    feedback = Feedback.of(similar=SIMILAR, dissimilar=DISSIMILAR)
    made = choose(SPACE, feedback, {})
    assert made.chain[-1].name == "lsml" and "a random 100 of the" in fit_chain(SPACE, feedback, made.chain).notes[0]


def test_wide_rows_are_tried_narrowed_and_still_judged_rightly(monkeypatch):
    widths = set()
    fit = trials.fit_chain
    monkeypatch.setattr(trials, "fit_chain", lambda space, *others: widths.add(space.width) or fit(space, *others))
    wide = POINTS[:400] @ np.random.default_rng(0).normal(size=(16, 1000))
    assert choice(wide, pairs=sample_pairs(LABELS[:400], 100)).effect is Effect.BETTER and max(widths) == 256


@pytest.mark.parametrize("classes", [10, 50_000])
def test_the_sample_is_bounded_and_still_holds_pairs_to_test(classes):
    labels = np.arange(200_000) % classes
    rows, among = holdout.sample_around(feedback_of(200_000, labels, sample_pairs(labels, 50_000), None), 200_000, 0)
    assert len(rows) == holdout.MAX_ITEMS
    for fold in holdout.partner_folds(among, 0):
        assert len(fold.hidden) > 150
        assert (labels[rows[fold.hidden[:, 0]]] == labels[rows[fold.hidden[:, 1]]]).all()
        assert not {*map(tuple, fold.hidden)} & {*map(tuple, fold.shown.similar)}


def test_nothing_that_touches_a_hidden_query_is_shown():
    folds = list(holdout.query_folds(Feedback.of(similar=SIMILAR, dissimilar=DISSIMILAR), 0))
    assert len(folds) == 5
    for fold in folds:
        query, closer, farther = LABELS[fold.hidden.T]
        assert (query == closer).all() and (query != farther).all()
        assert not np.isin(fold.hidden[:, 0], fold.shown.taught).any()


@pytest.mark.parametrize("labels", [LABELS, np.arange(900) // 150], ids=["that the features show", "that they do not"])
def test_labels_hold_where_every_item_has_one(labels):
    feedback = Feedback.of(np.arange(900), labels)
    embedding = fit_chain(SPACE, feedback, choose(SPACE, feedback, {}).chain).spaces[-1].table[:]
    assert purity_curve(embedding, labels)[-1] > 0.99 and len(np.unique(nearest(embedding, 10))) > 0.85 * 900


def test_labelled_classmates_ahead_of_a_hidden_partner_are_not_held_against_lsml():
    points, labels = blobs(300, 8, 3, spread=0.3)
    feedback = feedback_of(300, sample_labels(labels, 0.8), None, None)
    plain, local = appraise(Space(Workspace(), points.astype(np.float32)), feedback, parse_chain("lsml", {})).scores
    assert local.score == pytest.approx(plain.score, abs=0.1)  # both rank the whole class first


@pytest.mark.parametrize("seed", range(3))
def test_labels_that_are_too_few_to_hide_are_applied_unless_shuffled(seed):
    points, labels = blobs(200, 8, 5, seed=seed)
    made = choice(points, sample_labels(labels, 3, seed))
    assert (chain_name(made.chain), made.effect) == ("lsml", Effect.UNKNOWN)
    assert choice(points, sample_labels(np.random.default_rng(seed).permutation(labels), 3, seed)).chain == []
