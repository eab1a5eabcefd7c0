"""What a filtered twin says about the pixels of an unfiltered frame of the same time."""

from typing import NamedTuple

import numpy as np

from db.radar.levels import HIDDEN, Levels, lit
from db.radar.neighbours import count_around
from db.radar.profile import Picture
from db.support.arrays import Bools

CLEAR_REACH_KM = 7
RAIN_REACH_KM = 2
RAIN_SHARE = 0.6
# Closer to the radar than this, the two products look at different heights.
NEAREST_KM = 10
# The two products end at slightly different ranges, so this much of the rim is left out.
RIM_KM = 2
# A twin may be blank through a fault. It is not used if it lacks more than this area, and this
# share, of the unfiltered frame's echo from this level up.
FAULT_LEVEL, FAULT_AREA_KM2, FAULT_SHARE = 3, 500, 0.5


class TwinClasses(NamedTuple):
    """The lit pixels by which a cleaned frame is scored. `near_rain` includes `rain`."""

    phantom: Bools
    rain: Bools
    near_rain: Bools


def twin_classes(raw: Levels, filtered: Levels, *, km_per_pixel: float = 1.0) -> TwinClasses | None:
    """Sure phantom, sure rain and near rain; None if `filtered` looks faulty.

    Around sure phantom, `filtered` has no echo within 7 km each way. Around sure rain it has echo
    on over 60% of the square that reaches 2 km, and around near rain any echo in that square. A
    pixel that is hidden in either picture is in no class.
    """
    judged, echo = lit(raw) & (filtered != HIDDEN), lit(filtered)
    far, near = _reaches(km_per_pixel)
    clear, echo_near = judged & (count_around(echo, far) == 0), count_around(echo, near)
    strong = judged & (raw >= FAULT_LEVEL)
    vanished = np.count_nonzero(strong & clear)
    if vanished > max(FAULT_AREA_KM2 / km_per_pixel**2, FAULT_SHARE * np.count_nonzero(strong)):
        return None
    filled = 10 * echo_near > round(10 * RAIN_SHARE) * (2 * near + 1) ** 2
    return TwinClasses(clear, judged & filled, judged & (echo_near > 0))


def twin_answers(
    raw: Levels, filtered: Levels, *, km_per_pixel: float = 1.0
) -> tuple[Bools, Bools] | None:
    """Which lit pixels of `raw` may be labelled phantom, and which rain. Others are doubtful.

    Phantom: `filtered` has no echo within 7 km each way, and two thirds of that square is visible.
    Rain: in both pictures echo fills over 60% of what is visible within 2 km, and over half of
    that square is visible.
    A pixel hidden in either picture is neither. None if `filtered` looks faulty.
    """
    classes = twin_classes(raw, filtered, km_per_pixel=km_per_pixel)
    if classes is None:
        return None
    seen = (filtered != HIDDEN) & (raw != HIDDEN)
    far, near = _reaches(km_per_pixel)
    seen_near = count_around(seen, near)
    fewer = np.minimum(*(count_around(lit(one) & seen, near) for one in (raw, filtered)))
    filled = 10 * fewer > round(10 * RAIN_SHARE) * seen_near
    phantom = classes.phantom & (count_around(seen, far) >= (2 * far + 1) ** 2 * 2 // 3)
    return phantom, classes.near_rain & filled & (seen_near > (2 * near + 1) ** 2 // 2)


def comparable(picture: Picture) -> Bools:
    """(rows, cols): where a frame and its twin see the same air."""
    if picture.centre is None:
        return ~picture.unobserved()
    km, furthest = picture.distance_km(), (picture.range_km or np.inf) - RIM_KM
    return (km >= NEAREST_KM) & (km <= furthest) & ~picture.off_map()


def _reaches(km_per_pixel: float) -> list[int]:
    return [max(round(km / km_per_pixel), 1) for km in (CLEAR_REACH_KM, RAIN_REACH_KM)]
