"""The page that finishes a profile. It is an application of its own, as it needs no workspace."""

import shlex
from base64 import b64encode
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import FastAPI, HTTPException, Request, Response
from PIL import Image

from curate.pictures.colours import list_colours, read_codes
from curate.pictures.comparison import draw_levels, level_ramp
from curate.pictures.decoding import Decoder
from curate.pictures.formats import DamagedPicture, open_picture, read_bytes
from curate.pictures.names import NameReader
from curate.profiles.bars import positions_of, swatches_within
from curate.profiles.editing import Editor
from curate.profiles.form import Form
from curate.profiles.legends import weak_end_first
from curate.web.app import base_app
from curate.web.drawing import png
from curate.web.pages import page
from curate.web.serving import TOKEN_VARIABLE
from db.radar.levels import HIDDEN, Levels
from db.radar.profile import MAX_LEVELS, Box, Profile
from db.support.arrays import Bools, spread
from db.support.errors import UserError
from db.support.progress import note
from db.support.server import run_server
from db.support.times import utc_text

# Two places that are this many degrees off their true bearing show a map that is turned.
MOST_TURN = 3

_LETTERING_COLOUR = (90, 98, 115)


def edit_profile(
    folder: str | Path,
    out: str | Path,
    *,
    legend: str | Path | None = None,
    host: str = "127.0.0.1",
    port: int = 8001,
    announce: Callable[[str], None] = note,
) -> None:
    """Serve the page that finishes the profile `out` for `folder`'s pictures, until interrupted.

    If there is no such file, the page starts from a draft. `announce` is given the address to open.
    """
    editor = Editor(folder, out, legend=legend)
    run_server(
        lambda token: profile_app(editor, token=token),
        host=host,
        port=port,
        token_variable=TOKEN_VARIABLE,
        announce=announce,
    )


def profile_app(editor: Editor, *, token: str | None = None) -> FastAPI:
    app, sample = base_app(token), editor.sample
    # The frames, then a legend that has a file of its own.
    files = list(dict.fromkeys([*sample.paths, *filter(None, [editor.draft.legend_file])]))

    def file(number: int) -> str:
        if not 0 <= number < len(files):
            raise HTTPException(404, "There is no such picture.")
        return files[number]

    @app.get("/")
    def show(request: Request) -> Response:
        return page(request, "profile.html", {"file": editor.path})

    @app.get("/start")
    def start() -> dict[str, Any]:
        return {
            "form": editor.form,
            "pictures": [Path(path).name for path in files],
            "frames": len(sample.paths),
            "colours": list_colours(sample.codes),
            "notes": editor.notes,
            "name_choices": sample.name_choices,
        }

    @app.get("/picture/{number}")
    def picture(number: int) -> Response:
        image = open_picture(read_bytes(file(number))).convert("RGBA")
        image.info.clear()  # With a colour profile, the browser would change the pixels' numbers.
        return Response(png(image), media_type="image/png")

    @app.post("/legend/{number}")
    def legend(number: int, box: Box) -> dict[str, Any]:
        codes = read_codes(file(number))
        found = swatches_within(codes, box) if codes[box.slices].size else []
        if len(found) < 2:
            raise UserError("There is no row of colours there. Drag along the legend's bar.")
        found, _ = weak_end_first(found, sample, box if number < len(sample.paths) else None)
        positions = positions_of(spread(found, MAX_LEVELS))
        return {"colours": list(positions), "positions": positions}

    @app.post("/preview/{number}")
    def preview(number: int, form: Form) -> dict[str, Any]:
        file(number)
        return _preview(editor, form, number if number < len(sample.paths) else 0)

    @app.post("/save")
    def save(form: Form) -> dict[str, str]:
        editor.save(form)
        return {
            "next": shlex.join(["curate", "import", editor.folder, "--profile", str(editor.path)])
        }

    return app


def _preview(editor: Editor, form: Form, number: int) -> dict[str, Any]:
    """What the page shows of one picture under the form. `lacking` says why it cannot be saved."""
    shown: dict[str, Any] = {"warnings": [], "unknown": []}
    try:
        trial = editor.trial(form)
        levels, fixed = trial.grids[number], editor.lettering(form)
        shown["unknown"] = [vars(one) for one in trial.unknown_colours[:12]]
        shown |= _decoded(form, levels, fixed)
        if measured := form.measured():
            shown["km"], turn, _ = measured
            if abs(turn) > MOST_TURN:
                shown["warnings"].append(
                    f"The second place lies {abs(turn):.0f}° off its true bearing. Check both, or "
                    "else the map is not drawn with north up."
                )
        profile, _ = editor.filled_in(form)
    except UserError as lacking:
        return shown | {"lacking": str(lacking)}
    shown |= _decoded(form, np.where(profile.picture.unobserved(), np.uint8(HIDDEN), levels), fixed)
    scale = next(iter(profile.scales.values()))
    rain, path = scale.in_mm_h(), editor.sample.paths[number]
    identity = NameReader(profile).read(path)
    shown["warnings"] += _warnings(profile, path)
    return shown | {
        "printed": scale.rates,
        "rates": rain.rates,
        "unit": rain.unit,
        "time": identity and utc_text(identity.time),
    }


def _decoded(form: Form, levels: Levels, fixed: Bools) -> dict[str, Any]:
    levels = np.where(fixed, np.uint8(HIDDEN), levels)
    image = draw_levels(levels, len(form.colours)).convert("RGB")
    image.paste(_LETTERING_COLOUR, mask=Image.fromarray(fixed))
    counts = np.bincount(levels.ravel(), minlength=HIDDEN + 1)
    return {
        "image": "data:image/png;base64," + b64encode(png(image)).decode(),
        "ramp": level_ramp(len(form.colours)),
        "counts": counts[1 : len(form.colours) + 1].tolist(),
        "dry": int(counts[0]),
        "hidden": int(counts[HIDDEN]),
        "lettering": int(fixed.sum()),
    }


def _warnings(profile: Profile, path: str) -> Iterator[str]:
    reader = NameReader(profile)
    if not reader.read(path):
        yield f"{Path(path).name} would not be imported: {reader.why_unread(path)}."
    try:
        Decoder(profile).decode(read_bytes(path))
    except DamagedPicture as fault:
        yield f"This picture would be refused: {fault.detail}."
    if profile.picture.centre and not (profile.picture.range_km or profile.picture.no_data):
        yield "With no range, the map counts as dry even where the radar does not reach."
    if not (
        profile.picture.projection or any(one.lat is not None for one in profile.sites.values())
    ):
        yield "With no position, exports have no coordinates and targets go by pixel."
