import pytest

from db.support.errors import UserError
from db.support.units import rain_units


@pytest.mark.parametrize(
    ("spellings", "factor", "units"),
    [
        (["mm", "MM", "kg m-2", "kg m**-2", "kg/m^2", "kg/m²", "l/m2", "millimetres"], 1, "mm"),
        (["in", "inches", "Inch"], 25.4, "mm"),
        (["0.01 in"], 0.254, "mm"),
        (["m", "m of water equivalent"], 1000, "mm"),
        (["mm/h", "mm h-1", "mm/hr", "mm hr^-1", "mm per hour", "mm·h⁻¹"], 1, "mm/h"),
        (["mmph", "mmh-1", "mm / h", "kg/m2/h", "mm/1h", "mm 60min-1"], 1, "mm/h"),
        (["kg m-2 s-1", "kg.m-2.s-1", "mm/s", "kgm-2s-1", "kg s-1 m-2", "kg/(m2 s)"], 3600, "mm/h"),
        (["m s-1", "m/s"], 3_600_000, "mm/h"),
        (["in/hr", "inph"], 25.4, "mm/h"),
        (["mm/day", "mm d-1", "mm 24h-1", "mm/24h", "mm (24 h)-1", "kg m-2 24h-1"], 1 / 24, "mm/h"),
        (["mm/10min", "mm 10min-1", "mm/(10 min)", "mm per 10 minutes", "mm 600s-1"], 6, "mm/h"),
        (["0.01 mm/5min"], 0.12, "mm/h"),
    ],
)
def test_rain_is_converted(spellings, factor, units):
    expected = (float(f"{factor:.12g}"), units)
    assert {text: rain_units(text) for text in spellings} == dict.fromkeys(spellings, expected)


@pytest.mark.parametrize(
    "text",
    [
        *("", "dBZ", "K", "1", "%", "kg", "mph", "km/h", "ft", "mm h", "mm h-2", "mm/month"),
        *("mm/(", "-1 mm", "mm/0", "mm/0min", "0 mm", "mm/h/h", "9*^*9*^*9*^*9"),
    ],
)
def test_what_is_not_rain_is_refused(text):
    with pytest.raises(UserError, match="not a depth or rate"):
        rain_units(text)
