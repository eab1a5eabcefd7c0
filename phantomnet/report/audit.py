"""One HTML page on what the models' verdicts change and where they disagree with labels."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from sqlalchemy import Connection, Integer, cast, func, select

from db import schema
from db.store.truth import PHANTOM, truth_query
from db.support.errors import UserError
from db.support.files import whole
from db.support.progress import note
from db.support.times import iso
from db.workspace import Workspace
from phantomnet.data.cropper import Judge
from phantomnet.data.crops import Floats
from phantomnet.data.points import Points, labelled_points
from phantomnet.model.versions import ModelChoice, ModelVersion, list_models, open_model
from phantomnet.report import pictures
from phantomnet.report.saliency import saliency
from phantomnet.report.terminal import percent

GALLERY = 24
PER_FRAME = 2
MODELS_DRAWN = 6


@dataclass(frozen=True)
class Verdicts:
    """One model's stored verdicts: how many say phantom, by UTC month and hour.

    `to_phantom` and `to_rain` count where the audited model's verdict differs, and which way.
    """

    model_id: int
    verdicts: int
    phantom: int
    by_month: dict[str, int]
    by_hour: list[int]
    to_phantom: int
    to_rain: int


@dataclass(frozen=True)
class Audit:
    """`worst` are the gallery's candidate ids. The next two count the workspace's candidates that
    a verdict, with no label, makes phantom, and those that still lack a truth.
    """

    path: Path
    model_id: int | None
    labels: int
    disagreements: int
    rain_called_phantom: int
    phantom_called_rain: int
    worst: list[int]
    phantom_by_verdict: int
    unresolved: int
    models: list[Verdicts]


def audit(
    workspace: Workspace,
    *,
    out: str | Path | None = None,
    model: ModelChoice = None,
    review_url: str = "http://127.0.0.1:8000",
) -> Audit:
    """Write the page, by default `audit.html` in the workspace. No label or verdict changes."""
    path = Path(out).expanduser() if out else workspace.root / "audit.html"
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {path} cannot hold the page. Name a file such as audit.html.")
    if not review_url.lower().startswith(("http://", "https://")):
        raise UserError(f"--review-url must start with http:// or https://, unlike '{review_url}'.")
    network, model_id = open_model(workspace, model)
    judge, versions = Judge(workspace, network), list_models(workspace)
    with workspace.read() as connection:
        points = labelled_points(connection, workspace.settings)
        verdicts = [_verdicts(connection, one, model_id, network.threshold) for one in versions]
        truth = truth_query(workspace.settings).subquery().c
        erased = func.count().filter(truth.basis == "model", truth.truth == PHANTOM)
        tally = connection.execute(select(erased, func.count().filter(truth.truth.is_(None)))).one()

    points = points[judge.fits(points)]
    points = points[judge.visible(points)]
    probability = judge.probability(points)
    wrong = (probability >= network.threshold) != points.phantom
    worst = _worst(points[wrong], probability[wrong])
    result = Audit(
        path=path,
        model_id=model_id,
        labels=len(points),
        disagreements=int(wrong.sum()),
        rain_called_phantom=int((wrong & ~points.phantom).sum()),
        phantom_called_rain=int((wrong & points.phantom).sum()),
        worst=points.id[wrong][worst].tolist(),
        phantom_by_verdict=tally[0],
        unresolved=tally[1],
        models=verdicts,
    )
    gallery = [_exhibit(judge, points[wrong][at : at + 1], probability[wrong][at]) for at in worst]
    page = _template().render(
        audit=result,
        model=network,
        rows=list(zip(versions, verdicts, strict=True)),
        gallery=gallery,
        review_url=review_url.rstrip("/"),
        **_charts(workspace, judge, result, versions),
    )
    with whole(path) as draft:
        draft.write_text(page, "utf-8")
    return result


def _verdicts(
    connection: Connection, version: ModelVersion, audited_id: int | None, threshold: float
) -> Verdicts:
    own, audited, time = schema.verdicts, schema.verdicts.alias(), schema.frames.c.time
    month = func.strftime("%Y-%m", time, "unixepoch")
    hour = cast(func.strftime("%H", time, "unixepoch"), Integer)
    before, now = own.c.probability >= version.threshold, audited.c.probability >= threshold
    same_candidate = audited.c.candidate_id == own.c.candidate_id
    query = (
        select(month, hour, *map(func.count().filter, (before, ~before & now, before & ~now)))
        .select_from(own.join(schema.candidates).join(schema.frames))
        .outerjoin(audited, same_candidate & (audited.c.model_id == audited_id))
        .where(own.c.model_id == version.id)
        .group_by(month, hour)
    )
    by_month: dict[str, int] = {}
    by_hour, to_phantom, to_rain = [0] * 24, 0, 0
    for in_month, at_hour, phantom, gained, lost in connection.execute(query):
        by_month[in_month] = by_month.get(in_month, 0) + phantom
        by_hour[at_hour] += phantom
        to_phantom, to_rain = to_phantom + gained, to_rain + lost
    return Verdicts(
        version.id, version.verdicts, version.phantoms, by_month, by_hour, to_phantom, to_rain
    )


def _worst(points: Points, probability: Floats) -> list[int]:
    """Indices of the surest disagreements: erased rain first, the two kinds in equal numbers where
    possible, and few from any one frame.
    """
    kinds: list[list[int]] = [[], []]
    taken: Counter[int] = Counter()
    for index in np.argsort(-np.abs(probability - points.phantom), kind="stable").tolist():
        taken[points.frame_id[index]] += 1
        if taken[points.frame_id[index]] <= PER_FRAME:
            kinds[int(points.phantom[index])].append(index)
    erased, missed = kinds
    erased = erased[: max(GALLERY // 2, GALLERY - len(missed))]
    return (erased + missed)[:GALLERY]


def _exhibit(judge: Judge, point: Points, probability: float) -> dict[str, Any]:
    crop, series = judge.crops(point), judge.series[int(point.series_id[0])]
    levels = crop.levels[0]
    down, across = 100 * (judge.centres(point) - judge.corners(point) + 0.5)[0] / levels.shape
    return {
        "id": int(point.id[0]),
        "series": series.name,
        "time": iso(point.time[0])[:16].replace("T", " "),
        "place": f"row {point.row[0]}, column {point.col[0]}",
        "phantom": bool(point.phantom[0]),
        "by_people": bool(point.by_people[0]),
        "trained_on": point.keys[0] in judge.model.trained_on,
        "probability": float(probability),
        "crop": pictures.crop_picture(levels, series),
        "saliency": pictures.saliency_picture(saliency(judge.model, crop), levels),
        "mark": f"top:{down:.1f}%;left:{across:.1f}%",
    }


def _charts(
    workspace: Workspace, judge: Judge, result: Audit, versions: list[ModelVersion]
) -> dict[str, Any]:
    """The audited model and the latest others are drawn; the table has them all."""
    others = [version.id for version in reversed(versions) if version.id != result.model_id]
    drawn = {result.model_id, *others[: MODELS_DRAWN - 1]}
    counted = {
        f"Model {one.model_id}": one
        for one in result.models
        if one.verdicts and one.model_id in drawn
    }
    cards = {result.model_id: judge.model.card}
    for model_id in others[: MODELS_DRAWN - 1]:
        try:
            cards[model_id] = open_model(workspace, model_id)[0].card
        except UserError as error:
            note(str(error))
    charts: dict[str, Any] = {
        "curves": [(key, card, pictures.training_chart(card)) for key, card in cards.items()]
    }
    if counted:
        charts["months"] = pictures.month_chart({key: one.by_month for key, one in counted.items()})
        charts["hours"] = pictures.hour_chart({key: one.by_hour for key, one in counted.items()})
    return charts


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("phantomnet.report"), autoescape=True
    )
    environment.filters |= {"count": "{:,}".format, "percent": percent}
    return environment.get_template("audit.html")
