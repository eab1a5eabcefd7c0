"""What each step costs at HRRR's real size, for planning a year of it.

    python -m tests.benchmarks.raincheck_pipeline [build] [train] [sweep] [explain]

`build` reads real full-grid HRRR messages and a real MRMS file, relabelled as 56 fields of a few
hours: real sizes and packing, but not real weather. The other steps run the small U-Net with
random weights on 256x256x56. Times are processor seconds.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import raincheck
from raincheck.data import grib
from raincheck.data.fields import load_fields
from tests.shared import DATA

HOURS = 4


def processor_time(function, *args, **kwargs):
    start = time.process_time()
    function(*args, **kwargs)
    return time.process_time() - start


def relabelled(message, **keys):
    eccodes = grib.library()
    with message.path.open("rb") as file:
        file.seek(message.start)
        handle = eccodes.codes_new_from_message(file.read(message.length))
    for key, value in keys.items():
        eccodes.codes_set(handle, key, value)
    content = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return content


def write_hours(folder):
    (field,) = grib.messages(DATA / "hrrr/full-grid/hrrr.t06z.wrfsfcf01-TMP.grib2")
    (rain,) = grib.messages(DATA / "mrms/MRMS_GaugeCorr_QPE_01H_00.00_20170102-120000.grib2")
    for hour in range(HOURS):
        parts = [relabelled(rain, dataDate=20170102, dataTime=100 * (hour + 4))]
        for wanted in load_fields():
            discipline, category, number = map(int, wanted.code.split("."))
            keys = {"discipline": discipline, "parameterCategory": category}
            keys |= {"parameterNumber": number, "typeOfFirstFixedSurface": wanted.surface[0]}
            keys |= {"scaleFactorOfFirstFixedSurface": 0}
            keys |= {"scaledValueOfFirstFixedSurface": int(wanted.surface[1])}
            parts.append(relabelled(field, **keys, dataDate=20170102, dataTime=100 * hour))
        (folder / f"{hour}.grib2").write_bytes(b"".join(parts))


def build():
    with tempfile.TemporaryDirectory() as scratch:
        raw, out = Path(scratch, "raw"), Path(scratch, "set")
        raw.mkdir()
        write_hours(raw)
        ours = processor_time(raincheck.build, raw, out, raincheck.BuildSettings(train="2017"))
        messages = grib.messages(raw / "0.grib2")
        floor = sum(processor_time(message.read) for message in messages)
    print(
        f"build: {ours / HOURS:.1f} s an hour of 56 fields and 4 tiles; decoding alone "
        f"{floor:.1f} s"
    )


def model_and_sample():
    from tests.benchmarks.raincheck_attribution import case

    return case()


def train():
    import keras

    from raincheck.model.training import SIZES
    from raincheck.model.unet import unet

    for size in ("small", "full"):
        model = unet((256, 256, 56), widths=SIZES[size])
        model.compile(keras.optimizers.Adam(), "mse", jit_compile=False)
        x, rain = np.zeros((4, 256, 256, 56), "float32"), np.ones((4, 256, 256, 1), "float32")
        model.train_on_batch(x, rain)
        seconds = processor_time(model.train_on_batch, x, rain) / len(x)
        print(f"train, {size} ({model.count_params():,} weights): {seconds:.2f} s a sample")


def sweep():
    import tensorflow as tf

    from raincheck.gradients.sweeps import Sweeper

    model, x, _, _ = model_and_sample()
    values, sweeper = np.linspace(0, 1, 11), Sweeper(model)
    predict = tf.function(lambda batch: tf.reduce_mean(model(batch, training=False)))

    def plain(features):
        for feature in range(features):
            changed = x[None].copy()
            for value in values:
                changed[..., feature] = value
                predict(changed)

    plain(1)
    ours = processor_time(sweeper.mean_rain, x, values)
    print(
        f"sweep: {ours:.1f} s a sample; plain {14 * processor_time(plain, 4):.1f} s (4 of 56 timed)"
    )


def explain():
    model, x, baseline, label = model_and_sample()
    start = time.process_time()
    found = raincheck.segment_totals(model, x, baseline, label=label)
    print(f"segment_totals, {found.steps} steps by default: {time.process_time() - start:.0f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["build", "train", "sweep", "explain"]:
        {"build": build, "train": train, "sweep": sweep, "explain": explain}[name]()
