"""Episodes: the candidates of one place in consecutive frames."""

import numpy as np

from db.support.arrays import Ints

# An episode carries on across one lost frame, but not across two.
LONGEST_STEP_CADENCES = 2.5


def episode_numbers(place: Ints, position: Ints, time: Ints, cadence: Ints) -> Ints:
    """The episode of each candidate, numbered from 0.

    Candidates are sorted by `place`, which numbers each place of each series, and then by time.
    `position` is the index of a candidate's frame among its series' frames, and `cadence` the
    seconds expected from that frame to the next.
    """
    starts = np.ones(len(place), bool)
    starts[1:] = (
        (np.diff(place) != 0)
        | (np.diff(position) != 1)
        | (np.diff(time) > LONGEST_STEP_CADENCES * cadence[:-1])
    )
    return np.cumsum(starts) - 1


def part_around(episode: Ints, index: int, *, most: int) -> slice:
    """The episode of candidate `index`. One of over `most` frames is cut into equal parts first."""
    first, end = np.searchsorted(episode, [episode[index], episode[index] + 1]).tolist()
    parts = -(-(end - first) // most)
    length = -(-(end - first) // parts)
    start = first + (index - first) // length * length
    return slice(start, min(start + length, end))
