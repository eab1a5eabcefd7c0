from types import SimpleNamespace

import numpy as np
import pytest

from curate.live.alerts import Told, decide
from curate.live.outlook import Outlook


def outlook(rain, heavy=0.0, frame=None):
    if rain is None:
        return Outlook("home", "Gore", 50, reason="None came.")
    chances = np.stack([rain, np.minimum(rain, heavy)], axis=1)
    return Outlook("home", "Gore", 50, SimpleNamespace(probability=chances, falling="rain"), frame)


def minutes_of_messages(chances):
    """`chances` of rain in the first hour, ten minutes apart; None where there is no frame."""
    told, sent = Told(), []
    for step, chance in enumerate(chances):
        now = 1e9 + 600 * step
        told, message = decide(
            told, outlook(None if chance is None else [chance] * 5, frame=now), now
        )
        sent += [10 * step] if message else []
    return sent


@pytest.mark.parametrize(
    ("chances", "minutes"),
    [
        pytest.param([0.1, 0.5, 0.7, 0.55, 0.9], [20], id="wavering"),
        pytest.param([0.9, 0.1, 0.1, 0.9], [0], id="a lull"),
        pytest.param([0.9, 0.1, 0.1, 0.1, 0.1, 0.9], [0, 50], id="two showers"),
        pytest.param([0.9, 0.1, None, None, 0.1, 0.9], [0], id="a gap is not dry"),
        pytest.param([0.1, None, None, None, None, 0.1, None, None, None], [30, 80], id="outages"),
    ],
)
def test_each_shower_and_each_outage_gives_one_message(chances, minutes):
    assert minutes_of_messages(chances) == minutes


@pytest.mark.parametrize(
    ("rain", "heavy", "sentence"),
    [
        ([0.01, 0.02, 0.1, 0.1, 0.1], 0, "Rain is unlikely in the next five hours."),
        ([0.1, 0.25, 0.35, 0.3, 0.2], 0, "Rain is possible in 2 to 3 hours (35%)."),
        (
            [0.7, 0.9, 0.5, 0.3, 0.2],
            0.4,
            "Rain is likely in the next hour (70%), and may be heavy (40%).",
        ),
    ],
)
def test_the_sentence_names_the_first_likely_hour_or_else_the_likeliest(rain, heavy, sentence):
    assert outlook(rain, heavy).sentence == sentence
