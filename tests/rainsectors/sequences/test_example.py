import re

from rainsectors import build_sequences
from tests.reference import DOCS


def test_the_manuals_unet_beats_persistence(rainy, tmp_path, monkeypatch):
    page = (DOCS / "guides" / "sequences.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(example.splitlines()) < 40
    monkeypatch.chdir(tmp_path)
    ranges = {"train": "2024-07-01T12:00..2024-07-01T17:00"}
    ranges |= {"holdout": "2024-07-01T18:00..2024-07-01T21:00"}
    build_sequences(rainy, "rain-sequences", inputs=2, outputs=3, crop=48, **ranges)
    exec(example, names := {})
    unet, persistence = names["errors"]
    assert unet < 0.8 * persistence
