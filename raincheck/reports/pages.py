"""Write the two reports, each as one HTML file that can be sent on by itself."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from db.support.atomic_writes import always
from db.support.reports import chart_style, write_page
from raincheck.analysis.geometry import SEGMENT
from raincheck.analysis.ranking import INTENSITIES_MM_H
from raincheck.data.dataset import Dataset
from raincheck.reports import colours, figures, words
from raincheck.results import Findings
from raincheck.storage import write_bytes

FILTERS = (words.number, words.span, words.squared, words.quantity)


def write_sensitivity(data: Dataset, models: list[Any], folder: Path) -> Path:
    context = {
        "models": models,
        "summary": list(words.of_sweeps({"models": models}, long_names=True)),
    }
    with chart_style():
        charts = {
            "sensitivity": figures.curves(data.shown_features, models),
            "true_rain": figures.curves(data.shown_features, models, beside_true_rain=True),
        }
        return _write(data, folder / "sensitivity.html", charts, context)


def write_attribution(data: Dataset, found: Findings, influence: np.ndarray, folder: Path) -> Path:
    context: dict[str, Any] = {
        "found": found,
        "summary": list(words.of_attribution(found, long_names=True)),
    }
    context |= {"segment": SEGMENT, "intensities": INTENSITIES_MM_H}
    with chart_style():
        charts = {
            "rankings": figures.rankings(data.shown_features, found),
            "geometry": figures.geometry(found, influence),
        }
        return _write(data, folder / "attribution.html", charts, context)


def _write(data: Dataset, path: Path, charts: dict[str, Figure], context: Findings) -> Path:
    pictures = {name: figures.png(figure, data.credit) for name, figure in charts.items()}
    context = {**context, "data": data, "pictures": pictures, "words": words, "colours": colours}
    context["units"] = words.rain_units(data.about())
    filters = {one.__name__: one for one in FILTERS}
    write_page(path, "raincheck.reports", path.name, context, filters=filters)
    for name, picture in pictures.items():  # An earlier page is kept, and holds its own pictures.
        write_bytes(path.with_name(f"{name}.png"), picture, supersedes=always)
    return path
