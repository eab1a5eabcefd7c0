"""Where the real sample data lie; tests that need them skip when they are absent."""

from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
RADAR = DATA / "radar"

NO_DATA = "the real sample data are not here"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=NO_DATA)
