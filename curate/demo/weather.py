"""Simulated weather: rain that drifts with the wind, and phantom speckle on summer-like nights."""

import numpy as np
from numpy.typing import NDArray

from db.radar.levels import Levels
from db.support.times import DAY, HOUR

SIDE, CENTRE, RANGE_KM = 480, (239, 240), 240
WIND_KM_H = (-9.0, 33.0)  # Southward and eastward.
DUSK_UTC_HOUR, NIGHT_HOURS = 1, 9

_FIELD = (1024, 2048)
_LEVEL_STEP = 0.27


class Weather:
    """The same seed and time always give the same picture."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        random = np.random.default_rng(seed)
        self._fields = [np.pad(_smooth_noise(random), (0, SIDE), "wrap") for _ in range(2)]
        self._speckle = random.random((2 * SIDE, 2 * SIDE), np.float32)
        rows, cols = np.ogrid[:SIDE, :SIDE]
        self._range_km = np.hypot(rows - CENTRE[0], cols - CENTRE[1]).astype(np.float32)

    def at(self, time: int) -> tuple[Levels, NDArray[np.bool_]]:
        """The levels that the radar shows, (480, 480), and which of those pixels are phantom."""
        hours = time / HOUR
        row, col = (
            round(-speed * hours) % size for speed, size in zip(WIND_KM_H, _FIELD, strict=True)
        )
        first, second = (field[row : row + SIDE, col : col + SIDE] for field in self._fields)
        # Turning slowly from one field to the other makes showers grow and fade as they travel.
        turn = hours / 11
        strength = first * np.float32(np.cos(turn)) + second * np.float32(np.sin(turn))
        strength -= np.float32(0.75 + 0.35 * np.sin(hours / 7))
        levels = np.ceil(strength / np.float32(_LEVEL_STEP)).clip(0, 14).astype(np.uint8)
        levels[self._range_km > RANGE_KM] = 0
        phantom = self._swarm(time) & (levels == 0)
        return levels | phantom, phantom

    def _swarm(self, time: int) -> NDArray[np.bool_]:
        night, seconds = divmod(time - DUSK_UTC_HOUR * HOUR, DAY)
        if seconds >= NIGHT_HOURS * HOUR:
            return np.zeros((SIDE, SIDE), bool)
        reach_km = np.random.default_rng([self.seed, night]).uniform(70, 140)
        density = 0.75 * np.sin(np.pi * seconds / (NIGHT_HOURS * HOUR)) ** 0.5
        row, col = np.random.default_rng([self.seed, time]).integers(SIDE, size=2)
        chance = np.float32(density) * (1 - (self._range_km / np.float32(reach_km)) ** 2)
        return self._speckle[row : row + SIDE, col : col + SIDE] < chance


def _smooth_noise(random: np.random.Generator) -> NDArray[np.float32]:
    """A periodic field of unit variance with fronts, showers and ragged edges."""
    frequency = np.hypot(np.fft.fftfreq(_FIELD[0])[:, None], np.fft.rfftfreq(_FIELD[1]))
    spectrum = np.fft.rfft2(random.standard_normal(_FIELD)) / (frequency**2 + 400.0**-2) ** 1.05
    field = np.fft.irfft2(spectrum, _FIELD)
    return ((field - field.mean()) / field.std()).astype(np.float32)
