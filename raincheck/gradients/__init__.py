"""Integrated Gradients for models from a grid of features to a grid of rain.

Arrays in, arrays out: nothing here knows of datasets or files.
"""

from db.support.process import loading_tensorflow

with loading_tensorflow():
    import keras as keras
