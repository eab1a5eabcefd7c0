"""From labels to a calibrated model. `run` is the entry, and each network has its own module."""
