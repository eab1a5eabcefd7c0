"""Write the two reports, each as one HTML file that can be sent on by itself."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from raincheck.data.dataset import Dataset
from raincheck.reports import figures, words
from raincheck.reports.words import Result
from raincheck.storage import write_bytes

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("raincheck.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_templates.filters.update(number=words.number, span=words.span, squared=words.squared)


def write_sensitivity(data: Dataset, models: list[Result], folder: Path) -> Path:
    summary = [line for model in models for line in words.of_sensitivity(model)]
    context = {"data": data, "models": models, "summary": summary}
    return _write(folder, "sensitivity", {"sensitivity": figures.curves(models)}, context)


def write_attribution(data: Dataset, found: Result, influence: np.ndarray, folder: Path) -> Path:
    pictures = {"rankings": figures.rankings(found), "geometry": figures.geometry(found, influence)}
    context = {"data": data, "found": found, "summary": words.of_attribution(found)}
    return _write(folder, "attribution", pictures, context)


def _write(folder: Path, page: str, pictures: dict[str, bytes], context: dict[str, Any]) -> Path:
    for name, picture in pictures.items():
        write_bytes(folder / f"{name}.png", picture)
    inline = {name: base64.b64encode(picture).decode() for name, picture in pictures.items()}
    html = _templates.get_template(f"{page}.html").render(context, pictures=inline)
    write_bytes(folder / f"{page}.html", html.encode())
    return folder / f"{page}.html"
