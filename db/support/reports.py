"""Reports as single HTML files, with their pictures inside, that can be sent on by themselves."""

import base64
import io
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure
from PIL import Image

from db.support.arrays import Array
from db.support.atomic_writes import Supersedes, holds_all, whole

_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "svg.hashsalt": "report",  # Otherwise the same chart gives other bytes each time.
    "text.parse_math": False,  # Names come from users' files.
}


def chart_style() -> AbstractContextManager[None]:
    """Make a report's figures inside this block."""
    return mpl.rc_context(_STYLE)


def embedded(picture: Figure | Array | bytes) -> str:
    """The `data:` address of a figure (as SVG), an RGB array or the bytes of a PNG."""
    stream, kind = io.BytesIO(), "png"
    if isinstance(picture, Figure):
        kind = "svg+xml"
        with chart_style():
            picture.savefig(stream, format="svg", metadata={"Date": None})
    elif isinstance(picture, bytes):
        stream.write(picture)
    else:
        Image.fromarray(picture).save(stream, "png")
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"


def write_page(
    path: Path,
    package: str,
    template: str,
    context: Mapping[str, Any],
    *,
    filters: Mapping[str, Callable[..., Any]] | None = None,
    supersedes: Supersedes = holds_all,
) -> None:
    """Render `templates/<template>` of `package` to `path`, whole, with all text escaped.

    The template extends `report_base.html` and fills the blocks `title` and `body`, and perhaps
    `style` and `credit`. Besides `filters` it has `count` and `embedded`.
    """
    loaders = [jinja2.PackageLoader(package), jinja2.FileSystemLoader(Path(__file__).parent)]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"count": "{:,}".format, "embedded": embedded, **(filters or {})}
    page = templates.get_template(template).render(context)
    with whole(path, supersedes=supersedes) as draft:
        draft.write_text(page, "utf-8")
