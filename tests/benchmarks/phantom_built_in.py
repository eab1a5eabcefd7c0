"""Make the built-in phantom model again, from every real pair of frames in the sample data.

python -m tests.benchmarks.phantom_built_in
"""

import tempfile
from pathlib import Path

from db.radar.cleaner import BUILT_IN_FILE
from db.support.atomic_writes import always, whole
from phantomnet.model.saving import save_model
from tests.benchmarks import phantom_data as data


def main():
    with tempfile.TemporaryDirectory() as folder:
        model = data.like_built_in(data.twinned(Path(folder)))
    with whole(BUILT_IN_FILE, supersedes=always) as draft:
        save_model(model, draft)
    print(f"{BUILT_IN_FILE}: {BUILT_IN_FILE.stat().st_size:,} bytes. {model.card.summary}")


if __name__ == "__main__":
    main()
