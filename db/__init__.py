"""The workspace: its settings, its database, and the frames and labels stored there.

The names in `__init__.pyi` load on first use, so that `--help` need not wait for SQLAlchemy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
