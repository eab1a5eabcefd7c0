"""`demo`: every step on simulated weather, and a check that the planted facts come out."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from db.support.errors import UserError
from raincheck.analysis.attribution import attribute_samples
from raincheck.analysis.evaluation import evaluate
from raincheck.analysis.sensitivity import sensitivity
from raincheck.data.build import build
from raincheck.data.sources import BuildSettings
from raincheck.model.keras_files import DEFAULT_MODEL
from raincheck.model.training import TrainSettings, train
from raincheck.reports import terminal
from raincheck.results import Result
from raincheck.simulation import weather


@dataclass(frozen=True)
class _Scale:
    tile: int
    days: tuple[int, int, int]
    training: TrainSettings
    samples: int


USUAL = _Scale(64, (40, 5, 15), TrainSettings(epochs=15), 60)
QUICK = _Scale(
    48, (20, 1, 6), TrainSettings(size="tiny", epochs=10, batch_size=4, learning_rate=1e-2), 10
)


def demo(folder: Path | str = "raincheck-demo", *, quick: bool = False) -> Result:
    """Simulate, build, train, evaluate, sweep and attribute in `folder`; a second run reuses it."""
    folder, scale = Path(folder), QUICK if quick else USUAL
    source, dataset = folder / f"simulated-{scale.tile}px.nc", folder / "dataset"
    cuts = np.cumsum([0, *scale.days]).tolist()
    if not source.exists():
        if dataset.exists():
            raise UserError(f"{folder} holds another dataset. Name a new folder for the demo.")
        weather.simulate(source, days=cuts[3], size=scale.tile, faulty_from_day=cuts[2])
    days = weather.START.astype("datetime64[D]") + np.arange(cuts[3]).astype("timedelta64[D]")
    first, second, third = (f"{days[a]}..{days[b - 1]}" for a, b in pairwise(cuts))
    settings = BuildSettings(
        fields=",".join(weather.FIELDS),
        label="rain",
        rival="forecast",
        period="1h",
        train=first,
        validation=second,
        holdout=third,
    )
    build(source, dataset, settings)
    if not (dataset / DEFAULT_MODEL).exists():
        train(dataset, settings=scale.training)
    scores = evaluate(dataset)
    swept = sensitivity(dataset, samples=scale.samples)
    found = attribute_samples(dataset, samples=scale.samples)
    result = {
        "dataset": str(dataset),
        "simulated": True,
        "planted": planted_facts(swept["models"][0], found),
        "evaluation": scores,
        "sensitivity": swept,
        "attribution": found,
    }
    return Result(result, terminal.planted)


def planted_facts(swept: dict[str, Any], found: dict[str, Any]) -> dict[str, bool]:
    """Each fact of the simulation, and whether the two reports show it."""
    shapes = {feature["name"]: feature["shape"] for feature in swept["features"]}
    effects = {feature["name"]: feature["effect"] for feature in found["features"]}
    widths = {side: width or 0 for side, width in found["border"]["width_px"].items()}
    west = widths.pop("west")
    return {
        "The wind is from the west": (found["influence"] or {}).get("direction") == "west",
        "So the west border is the weak one": west > max(widths.values()),
        "refc matters most": found["by_prediction"][0] == found["by_error"][0] == "refc",
        "r adds rain, and helps": (shapes["r"], effects["r"]) == ("rising", "helps"),
        "mslp takes rain away, and helps": (shapes["mslp"], effects["mslp"])
        == ("falling", "helps"),
        "tcc alone goes against physics": swept["against"] == ["tcc"],
        "noise does nothing": (shapes["noise"], found["idle"]) == ("flat", ["noise"]),
        "ltng alone misleads": found["hurt"] == ["ltng"],
    }
