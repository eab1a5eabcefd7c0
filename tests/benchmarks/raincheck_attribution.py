"""Speed and error of both attribution routes against plain loops, at 256x256x56.

    python -m tests.benchmarks.raincheck_attribution [totals] [maps]

The model is the small U-Net with random weights and biases, on smooth random fields. The plain
loops are compiled with tf.function and warmed up; raincheck is timed from a cold call. Times are
processor seconds.
"""

import sys
import time

import numpy as np
import tensorflow as tf
from scipy.ndimage import gaussian_filter

import raincheck
from raincheck.model.training import SIZES
from raincheck.model.unet import unet
from tests.raincheck.gradients.networks import off_by, randomised

SHAPE = (256, 256, 56)
SEGMENT = 16


def case():
    rng = np.random.default_rng(0)
    x = gaussian_filter(rng.normal(size=SHAPE), (6, 6, 0))
    x = ((x - x.min()) / np.ptp(x)).astype("float32")
    model = randomised(unet(SHAPE, widths=SIZES["small"]))
    last = model.layers[-2]
    last.set_weights([rng.normal(0, 0.3, last.kernel.shape), np.array([100.0])])
    before_relu = model(x[None]).numpy() - 100
    last.bias.assign([-np.percentile(before_relu, 20)])  # Rain on four pixels in five.
    label = np.roll(model(x[None]).numpy()[0, ..., 0], 9, axis=1) * 1.5
    return model, x, np.broadcast_to(np.arange(56, dtype="float32") % 2, SHAPE), label


def segment(row, col):
    region = np.zeros(SHAPE[:2], bool)
    region[row * SEGMENT : (row + 1) * SEGMENT, col * SEGMENT : (col + 1) * SEGMENT] = True
    return region


def plain_loop(model, x, baseline, label):
    """(region, objective, steps) -> a map, by one backward pass per midpoint step."""
    start, change = tf.constant(baseline[None]), tf.constant((x - baseline)[None])

    @tf.function
    def gradient(alpha, region, of_error):
        point = start + alpha * change
        with tf.GradientTape() as tape:
            tape.watch(point)
            rain = model(point, training=False)[0, ..., 0]
            total = tf.reduce_sum(region * ((label - rain) ** 2 if of_error else rain))
        return tape.gradient(total, point)

    def integrate(region, of_error, steps):
        weights, total = tf.constant(region, tf.float32), 0.0
        for alpha in (np.arange(steps) + 0.5) / steps:
            total += gradient(tf.constant(alpha, tf.float32), weights, of_error)
        return (total * change / steps).numpy()[0]

    for of_error in (False, True):
        integrate(segment(0, 0), of_error, 2)
    return integrate


def timed(function, *args, **kwargs):
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def totals(model, x, baseline, label, plain, steps=16):
    ours, our_time = timed(raincheck.segment_totals, model, x, baseline, label=label, steps=steps)
    places, plain_time, worst = [(3, 4), (8, 8), (15, 0)], 0.0, 0.0
    for place in places:
        for of_error, found in enumerate((ours.prediction, ours.error)):
            expected, seconds = timed(plain, segment(*place), bool(of_error), steps)
            plain_time += seconds
            worst = max(worst, off_by(found[place], expected.sum((0, 1))))
    plain_time *= ours.prediction[..., 0].size / len(places)
    print(
        f"segment_totals, {steps} steps: {our_time:.1f} s; backward passes {plain_time:.0f} s "
        f"(scaled from {len(places)} segments); {plain_time / our_time:.1f}x; "
        f"routes differ by at most {worst:.4%}"
    )


def maps(model, x, baseline, label, plain):
    for place in [(8, 8), (3, 12)]:
        options = {"label": label, "region": segment(*place)}
        ours, our_time = timed(raincheck.attribute, model, x, baseline, **options)
        theirs = [timed(plain, segment(*place), of_error, 50) for of_error in (False, True)]
        exact = raincheck.attribute(model, x, baseline, **options, steps=1000)
        plain_time = theirs[0][1] + theirs[1][1]
        print(
            f"maps of segment {place}: {our_time:.2f} s ({ours.steps} steps, gap {ours.gap:.2%}); "
            f"plain {plain_time:.2f} s; {plain_time / our_time:.1f}x; off the 1,000-step maps by "
            f"{off_by(ours.prediction, exact.prediction):.2%} and "
            f"{off_by(ours.error, exact.error):.2%}; plain by "
            f"{off_by(theirs[0][0], exact.prediction):.2%} and "
            f"{off_by(theirs[1][0], exact.error):.2%}"
        )


if __name__ == "__main__":
    inputs = case()
    print(f"U-Net of {inputs[0].count_params():,} weights")
    loop = plain_loop(*inputs)
    for name in sys.argv[1:] or ["totals", "maps"]:
        {"totals": totals, "maps": maps}[name](*inputs, loop)
