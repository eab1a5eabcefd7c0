"""What each step costs at HRRR's real size, for planning a year of it.

    python -m tests.benchmarks.raincheck_pipeline [build] [train] [sweep] [defaults] [scale]

`build` reads real full-grid HRRR messages and a real MRMS file, relabelled as 56 fields of a few
hours: real sizes and packing, but not real weather. The other steps run the small U-Net with
random weights on 256x256x56; `defaults` scales the commands' cost for each sample up to the most
that a default run takes. `scale` runs the commands on a small simulation, and on ten times as much
of it. Times are processor seconds.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray as xr

import raincheck
from db.support.grids import grib
from raincheck.analysis.attribution import affordable
from raincheck.analysis.sensitivity import MOST_PIXELS, MOST_SAMPLES
from raincheck.data.fields import load_fields
from raincheck.simulation import weather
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
    ours = processor_time(sweeper.mean_rain, x, dict.fromkeys(range(56), values))
    print(
        f"sweep: {ours:.1f} s a sample; plain {14 * processor_time(plain, 4):.1f} s (4 of 56 timed)"
    )


def defaults():
    model, x, _, label = model_and_sample()
    times = np.datetime64("2021-01-01", "s") + np.arange(9) * np.timedelta64(1, "D")
    layers = [*np.moveaxis(x, -1, 0), label]
    rolled = (np.array([np.roll(layer, 20 * n, 0) for n in range(9)]) for layer in layers)
    names = [*(f"f{n}" for n in range(56)), "rain"]
    variables = {name: (("time", "y", "x"), v) for name, v in zip(names, rolled, strict=True)}
    with tempfile.TemporaryDirectory() as scratch:
        source, data = Path(scratch, "weather.nc"), Path(scratch, "set")
        xr.Dataset(variables, {"time": times}).to_netcdf(source)
        raincheck.build(source, data, raincheck.BuildSettings(lead="0h"))
        model.save(data / "unet.keras")

        def cost(function, **options):
            """Of a run with nothing left to do, and of one more sample."""
            function(data, samples=1, **options)
            fixed = processor_time(function, data, samples=1, **options)
            return fixed, processor_time(function, data, samples=2, **options) - fixed

        swept = cost(raincheck.sensitivity)
        explained = cost(raincheck.attribute_samples, max_rain=1e6)
        predicting = processor_time(raincheck.evaluate, data, split="train") / 5
    most = MOST_PIXELS / (11 * x.size), affordable(x.shape)[1]
    for name, (fixed, each), count, predictions in zip(
        ("sensitivity", "attribute"), (swept, explained), most, (MOST_SAMPLES, 200), strict=True
    ):
        total = fixed + each * count + predicting * predictions
        print(f"{name}: {each:.1f} s a sample; at most {count:.0f} samples, {total / 60:.0f} min")


def command(*arguments):
    """Processor seconds and peak megabytes."""
    program = [sys.executable, "-c", "from raincheck.cli import main; main()"]
    process = subprocess.Popen([*program, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def scale():
    for samples in (20, 200):
        with tempfile.TemporaryDirectory() as scratch:
            source, data = Path(scratch, "weather.nc"), Path(scratch, "set")
            weather.simulate(source, days=samples * 7 // 10, size=48, faulty_from_day=0)
            print(f"build, {samples * 5.6:.0f} times:", command("build", source, data))
            command("train", data, "--size", "tiny", "--epochs", 1)
            for step in (["sensitivity"], ["attribute", "--steps", 16]):
                print(f"{step[0]}, {samples} samples:", command(*step, data, "--samples", samples))


if __name__ == "__main__":
    steps = {step.__name__: step for step in (build, train, sweep, defaults, scale)}
    for name in sys.argv[1:] or steps:
        steps[name]()
