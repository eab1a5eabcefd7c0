"""Cross-validation over the training sites: the default, what each part of it adds, and rivals.

    python -m tests.benchmarks.phantom_design [SEED]

Each of four groups of sites is scored by a model that learnt from the other three. Only
phantom-train.csv is used.
"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np

from phantomnet import learning
from phantomnet.data.augmentation import Scenery, augment
from phantomnet.data.cropper import Cropper, Judge
from phantomnet.data.crops import echo_of, middle
from phantomnet.model import calibration, fitting, texture
from phantomnet.model.design import Design
from phantomnet.model.networks import keras, make_repeatable
from phantomnet.scores import Scores, tally
from tests.benchmarks import phantom_data as data

CNN_EPOCHS = 12
SEED = int(sys.argv[1]) if sys.argv[1:] else 0


def site_groups(points):
    """The two sites with nearly all the rain are kept apart."""
    others = sorted(set(points.site) - {"CASGO", "CASCL"})
    groups = [["CASGO"], ["CASCL", *others[::3]], others[1::3], others[2::3]]
    return [np.isin(points.site, group) for group in groups]


def default(*patches):
    def calls(cropper, learn_from, test):
        with ExitStack() as stack:
            for patch in patches:
                stack.enter_context(mock.patch.object(*patch))
            model, _ = learning.learn(cropper, learn_from, seed=SEED, quiet=True)
            return Judge(cropper.workspace, model).probability(test) >= model.threshold

    return calls


def cross_entropy(targets, scores):
    ops = keras.ops
    return ops.mean(ops.abs(targets) * ops.softplus(-ops.sign(targets) * scores), axis=-1)


def no_wide_figures(levels):
    return [np.zeros((len(levels), len(texture.WIDE_FIGURES) * len(texture.WIDE_REACHES)))]


def strided_cnn(cropper, learn_from, test):
    """Level planes and a hidden plane, with the same altered copies and loss, plus turns."""

    def planes(crops):
        levels = middle(crops.levels, 40)
        echo = echo_of(levels)
        return np.stack([echo > 0, echo > 1, echo > 2, echo > 4, echo != levels], -1)

    make_repeatable(SEED)
    layers, picture = keras.layers, keras.Input((81, 81, 5))
    fine = layers.Conv2D(16, 3, 2, activation="relu")(picture)
    medium = layers.Conv2D(24, 3, 2, activation="relu")(fine)
    coarse = layers.Conv2D(32, 3, 2, activation="relu")(medium)
    views = [layers.Cropping2D(8)(medium), layers.Cropping2D(3)(coarse), coarse]
    pooled = layers.Concatenate()([layers.GlobalAveragePooling2D()(view) for view in views])
    network = keras.Model(picture, layers.Dense(1)(layers.Dense(32, activation="relu")(pooled)))
    rate = keras.optimizers.schedules.CosineDecay(4e-3, CNN_EPOCHS * len(learn_from) // 32)
    network.compile(keras.optimizers.Adam(rate), fitting._error_share)

    crops, phantom, rng = cropper.crops(learn_from), learn_from.phantom, np.random.default_rng(SEED)
    targets = fitting._balanced(phantom, np.ones((len(phantom), 1)))
    for epoch in range(CNN_EPOCHS):
        altered = augment(crops, phantom, scenery=Scenery.of(crops, phantom), rng=rng)
        network.fit(np.rot90(planes(altered), epoch, (1, 2)), targets, verbose=0)
    return network.predict(planes(cropper.crops(test)), verbose=0)[:, 0] > 0


def boosted_trees(cropper, learn_from, test):
    from sklearn.ensemble import HistGradientBoostingClassifier

    known, unknown = (texture.texture(cropper.crops(some)) for some in (learn_from, test))
    trees = HistGradientBoostingClassifier(class_weight="balanced", random_state=SEED)
    return trees.fit(known, learn_from.phantom).predict(unknown)


RIVALS = {
    "default": default(),
    "  without altered copies": default((learning, "augment", lambda crops, *_, **__: crops)),
    "  without the wide figures": default((texture, "_in_rows", no_wide_figures)),
    "  with cross-entropy": default((fitting, "_error_share", cross_entropy)),
    "  calling phantom at even odds": default((calibration, "ODDS_TO_ERASE", 1)),
    "strided CNN on level planes": strided_cnn,
    "boosted trees on the same figures": boosted_trees,
}


def main():
    with tempfile.TemporaryDirectory() as folder:
        workspace = data.labelled(Path(folder), "train")
        cropper, points = Cropper(workspace, Design()), data.points_of(workspace)
        for name, calls in RIVALS.items():
            called = np.zeros(len(points), bool)
            for held_out in site_groups(points):
                called[held_out] = calls(cropper, points[~held_out], points[held_out])
            data.show_scores(name, Scores.of(tally(points.phantom, called)))


if __name__ == "__main__":
    main()
