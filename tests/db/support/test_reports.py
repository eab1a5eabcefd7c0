import base64
import io

import jinja2
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from db.support.reports import chart_style, embedded, write_page


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The name of a package with one template."""
    folder = tmp_path / tmp_path.name
    (folder / "templates").mkdir(parents=True)
    (folder / "__init__.py").touch()
    (folder / "templates" / "page.html").write_text(
        '{% extends "report_base.html" %}{% block title %}{{ name }}{% endblock %}'
        "{% block body %}{{ 12345 | count }}{% endblock %}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    return folder.name


def test_users_text_stays_text(package, tmp_path):
    write_page(tmp_path / "a.html", package, "page.html", {"name": "<b>é"})
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "<h1>&lt;b&gt;é</h1>" in page
    assert "12,345" in page


def test_a_missing_value_writes_no_page(package, tmp_path):
    with pytest.raises(jinja2.UndefinedError):
        write_page(tmp_path / "a.html", package, "page.html", {})
    assert not (tmp_path / "a.html").exists()


def test_the_same_chart_gives_the_same_bytes_whatever_its_names():
    def chart():
        with chart_style():
            figure = Figure()
            figure.subplots().barh([r"$\nonsense$", "b"], [1, 2])
        return embedded(figure)

    assert chart() == chart()


def test_an_array_is_embedded_without_loss():
    rgb = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    kind, content = embedded(rgb).split(";base64,")
    assert kind == "data:image/png"
    np.testing.assert_array_equal(Image.open(io.BytesIO(base64.b64decode(content))), rgb)
