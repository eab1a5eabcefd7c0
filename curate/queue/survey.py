"""What an answer for each echo of a frame would be worth, and the order to ask in."""

from dataclasses import dataclass

import numpy as np

from curate.queue_order import DAY_POWER, EPISODE_POWER, MONTH_POWER, fixed_random, months
from db.radar.levels import Levels
from db.radar.neighbours import count_around
from db.store.columns import Columns
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.times import DAY

FEWEST_PIXELS = 10
# Of each frame, this many echoes of the highest worth are kept, and as many for random picks.
KEPT = 4
# As EPISODE_POWER and the others, for echoes of the same `Survey.kind`.
KIND_POWER = 1.0
# A probability this close to 0 or 1 counts as certain. Otherwise the slight doubt in each of a
# storm's many pixels would add up to more than that of any small echo.
SURE_WITHIN = 0.1
DENSE_SHARE, STRONG_SHARE = 0.6, 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Survey(Columns):
    """Echoes of surveyed frames, each with its `number` in its frame.

    `worth` estimates how many of its pixels are cleaned wrongly. `kind` is 0 to 3, for sparse or
    dense and weak or strong echo. The echoes with the lowest `draw` are the random picks.
    """

    frame_id: Ints
    series_id: Ints
    time: Ints
    number: Ints
    kind: Ints
    worth: Floats
    draw: Floats
    answered: Bools


def pick_chance(pixels: Array | int) -> Floats:
    """An echo's relative chance to be a random pick.

    Large echoes are picked more often, but not in proportion, or rain would crowd out phantoms.
    """
    return np.sqrt(pixels)


def survey_echoes(
    levels: Levels,
    numbers: Ints,
    answered: Bools,
    judgement: tuple[Floats, Bools] | None,
    *,
    weak_level: int,
    seed: int,
) -> dict[str, Array]:
    """The columns of `Survey` that a frame's pixels give, for its echoes of most interest.

    `numbers` are its `echoes`, and `answered` the pixels that people have answered. `judgement` is
    a model's probability of phantom and the pixels that it removes, if one judges this frame.
    """
    lit = np.flatnonzero(numbers)
    echo, open_ = numbers.ravel()[lit], ~answered.ravel()[lit]
    count = int(numbers.max()) + 1

    def total(values: Array) -> Array:
        return np.bincount(echo, values, count)

    size, unanswered = np.bincount(echo, minlength=count).clip(min=1), total(open_)
    dense = total(count_around(numbers > 0, 2).ravel()[lit]) / 25 > DENSE_SHARE * size
    strong = total(levels.ravel()[lit] > weak_level) > STRONG_SHARE * size
    if judgement:
        probability, removed = judgement[0].ravel()[lit], judgement[1].ravel()[lit]
        # An echo is mostly one thing, so if the model splits it, the smaller part is likely wrong.
        split = np.minimum(total(removed & open_), total(~removed & open_))
        doubt = (np.minimum(probability, 1 - probability) - SURE_WITHIN).clip(min=0)
        worth = split + total(doubt * open_) / 2
    else:
        # A first model needs echoes of every kind more than it needs the largest ones.
        worth = np.sqrt(total((levels.ravel()[lit] <= weak_level) * open_))
    # These are exponential variates, of which each is the lowest in proportion to `pick_chance`.
    draw = -np.log1p(-fixed_random(np.arange(count), seed)) / pick_chance(size)

    done = 2 * unanswered < size
    asked = np.flatnonzero(~done & (unanswered >= FEWEST_PIXELS))
    best = (asked[np.argsort(key[asked], kind="stable")[:KEPT]] for key in (-worth, draw))
    kept = np.unique(np.concatenate([*best, np.flatnonzero(done & (size >= FEWEST_PIXELS))]))
    columns = {"kind": dense + 2 * strong, "worth": worth, "draw": draw, "answered": done}
    return {"number": kept} | {name: column[kept] for name, column in columns.items()}


def asking_order(
    survey: Survey, skipped: Bools, *, random_share: float, turn: int, most: int
) -> list[tuple[int, bool]]:
    """The first `most` echoes to ask about, by index, each with whether it is a random pick.

    `turn` counts the answers so far, so that random picks keep their share from call to call.
    """
    groups = [
        (np.unique(group, return_inverse=True)[1], power)
        for group, power in (
            (survey.frame_id, EPISODE_POWER),
            (survey.series_id << 32 | survey.time // DAY, DAY_POWER),
            (months(survey.time), MONTH_POWER),
            (survey.kind, KIND_POWER),
        )
    ]
    seen, chosen = survey.answered | skipped, []
    for place in range(turn, turn + min(most, int(np.sum(~seen)))):
        pick = int((place + 1) * random_share) > int(place * random_share)
        worth = survey.worth + 0.1  # So that echoes of no worth are still spread out.
        for group, power in groups:
            worth = worth / ((1 + np.bincount(group, seen)) ** power)[group]
        index = int(np.where(seen, np.inf, survey.draw if pick else -worth).argmin())
        seen[index] = True
        chosen.append((index, pick))
    return chosen
