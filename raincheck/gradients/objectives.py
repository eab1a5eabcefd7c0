"""What is explained (the prediction and its squared error), what comes back, and input checks."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from db.support.errors import UserError


@dataclass(frozen=True)
class Attribution:
    """Integrated Gradients of the prediction (mm) and, given a label, of its squared error (mm²).

    A negative error attribution means that the feature reduced the error. A gap is the share by
    which the attributions fail to add up to the change from the baseline to the input.
    """

    prediction: np.ndarray
    error: np.ndarray | None
    prediction_gap: float
    error_gap: float | None
    steps: int

    def __repr__(self) -> str:
        parts = "prediction" if self.error is None else "prediction and error"
        shape = self.prediction.shape
        return f"<Attribution of {parts}, {shape}: {self.steps} steps, gap {self.gap:.2%}>"

    @property
    def gap(self) -> float:
        """The larger of the two completeness gaps."""
        return max(self.prediction_gap, self.error_gap or 0.0)

    @classmethod
    def of(cls, stacked: np.ndarray, gaps: np.ndarray, steps: int) -> "Attribution":
        """From arrays whose first axis is the objective."""
        if len(stacked) == 1:
            return cls(stacked[0], None, float(gaps[0]), None, steps)
        return cls(stacked[0], stacked[1], float(gaps[0]), float(gaps[1]), steps)


@dataclass(frozen=True)
class Objectives:
    """F and (L - F)² for each output pixel. Where L is NaN the error counts for nothing."""

    label: np.ndarray | None

    def __len__(self) -> int:
        return 1 if self.label is None else 2

    def values(self, rain: np.ndarray) -> np.ndarray:
        """(steps, rows, cols) -> (steps, objectives, rows, cols)."""
        if self.label is None:
            return rain[:, None]
        return np.stack([rain, np.nan_to_num(rain - self.label) ** 2], axis=1)

    def slopes(self, rain: np.ndarray) -> np.ndarray:
        """d values / d rain, shaped as `values`."""
        if self.label is None:
            return np.ones_like(rain)[:, None]
        return np.stack([np.ones_like(rain), 2 * np.nan_to_num(rain - self.label)], axis=1)


def checked_ends(model: Any, x: ArrayLike, baseline: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The baseline and the input as float32 arrays of one shape that the model accepts."""
    end = np.ma.filled(np.ma.asarray(x, np.float32), np.nan)
    if end.ndim != 3:
        raise UserError(f"x has shape {end.shape}. Give one sample: (rows, cols, features).")
    start = np.asarray(baseline, np.float32)
    if start.shape not in ((), end.shape[2:], (1, 1, end.shape[2]), end.shape):
        raise UserError(
            f"baseline has shape {start.shape}. Give a number, one number for each of the "
            f"{end.shape[2]} features, or an array shaped like x, {end.shape}."
        )
    if not (np.isfinite(end).all() and np.isfinite(start).all()):
        raise UserError(
            "x or baseline holds NaN or infinity. Fill missing cells as the model saw them in "
            "training, with the same value in both, so that they get no attribution."
        )
    check_input_shape(model, end.shape)
    return np.broadcast_to(start, end.shape), end


def check_input_shape(model: Any, shape: tuple[int, ...]) -> None:
    """Stop if the model declares an input that a sample of `shape` does not fit."""
    inputs = getattr(model, "inputs", None)
    if not inputs:
        return
    wanted = tuple(inputs[0].shape[1:])
    fits = len(wanted) == 3 and all(w in (None, n) for w, n in zip(wanted, shape, strict=True))
    if len(inputs) > 1 or not fits:
        takes = " and ".join(str(tuple(tensor.shape[1:])) for tensor in inputs)
        raise UserError(f"The model takes {takes}, but a sample is one array of {shape}.")


def checked_map(values: ArrayLike, shape: tuple[int, ...], *, name: str) -> np.ndarray:
    """A map of output pixels as (rows, cols), with NaN where it is masked."""
    grid = np.ma.filled(np.ma.asarray(values, np.float64), np.nan)
    if grid.shape not in (shape, (*shape, 1)):
        raise UserError(f"{name} has shape {grid.shape}, but the model's output is {shape}.")
    if np.isinf(grid).any():
        raise UserError(f"{name} holds infinity. Mark unknown pixels with NaN.")
    return grid.reshape(shape)


def check_count(count: int | None, *, name: str) -> None:
    if count is not None and (not isinstance(count, Integral) or count < 1):
        raise UserError(f"{name} is {count!r}. Give a whole number, 1 or more.")
