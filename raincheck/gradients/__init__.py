"""Integrated Gradients for models from a grid of features to a grid of rain.

Arrays in, arrays out: nothing here knows of datasets or files.

Code that loads this package late must import from the package itself, not from its modules. Python
then makes a second thread wait for the first. Two threads that import TensorFlow at once deadlock.
"""

from db.support.process import loading_tensorflow

with loading_tensorflow():
    from raincheck.gradients.network import as_rain
    from raincheck.gradients.objectives import Attribution, check_input_shape
    from raincheck.gradients.saliency import attribute
    from raincheck.gradients.sweeps import Sweeper
    from raincheck.gradients.totals import segment_totals

__all__ = ["Attribution", "Sweeper", "as_rain", "attribute", "check_input_shape", "segment_totals"]
