"""Loading heavy modules late and quietly, so that commands start fast."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def loading_tensorflow() -> Iterator[None]:
    """For importing TensorFlow, whose C++ side greets stderr whatever its log level.

    It also makes many lasting objects as it loads, and searching them for garbage is slow.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    stderr, collecting = os.dup(2), gc.isenabled()
    gc.disable()
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        gc.freeze()
        if collecting:
            gc.enable()
    # Each network rightly traces its own graph, which TensorFlow would warn about.
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
