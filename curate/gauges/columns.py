"""Which columns of a gauge table give the station, its position, the time and the amount."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from db.support.errors import UserError, argument, unknown_choice
from db.support.tables import column_name

_STATION = r"(station|stations|stn|gauge|gage|site|sensor|climate|estacion?|poste)"
_RAIN = r"(rain|rainfall|rainsum|precip|precipitation|prcp|ppt|rr|rr1|r1|rs|rsk|niederschlag\w*|pluie|lluvia|precipitacion?|precipitations|neerslag)"  # noqa: E501
_HOW_MUCH = r"(amount|total|sum|depth|daily|hourly|accum|accumulation|\d+ ?(min|h|hr|d))"
# Words that say in which unit or zone a column is, and not what it holds.
_UNIT = r"mm|millimet(er|re)s?|cm|in|inch|inches|deg|degrees?|dd|wgs ?84|utc|gmt|z|local|lst"

# For each role, the names that a column may have. The first pattern that any column fits wins.
_NAMES = {
    "station": (
        rf"{_STATION} ?(id|code|number|no|nr)|(num|codi|id) {_STATION}",
        _STATION,
        rf"({_STATION} ?)?(name|nom|nombre)|location|place",
        "id|code",
    ),
    "lat": (r"(geo ?|station )?(lat|latitude?|latitud|breite)( [ny]| north)?",),
    "lon": (r"(geo ?|station )?(lon|long|lng|longitude?|longitud|laenge|lange)( [ex]| east)?",),
    "date": (
        r"(end|period end|end time|time end|end date|to)",
        r"(date ?time|time ?stamp|date and time|mess datum)",
        r"(obs |observation )?(date|datum|fecha|data)",
    ),
    "time": (r"(obs |observation |valid )?(time|hour|zeit|uhrzeit|heure|hora)",),
    "year": ("year",),
    "month": ("month",),
    "day": ("day",),
    "minute": ("min|minute",),
    "amount": (
        rf"({_HOW_MUCH} )?(precip|precipitation)( ?{_HOW_MUCH})*",
        rf"({_HOW_MUCH} )?{_RAIN}( ?{_HOW_MUCH})*",
        "amount|value|total|",  # A column that is called just `mm` has no word left.
    ),
}
ROLES = ("station", "lat", "lon", "date", "time", "amount")


def words(name: str) -> list[str]:
    """The words of a column's name, without accents."""
    return re.findall(
        r"[a-z\d]+", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))
    )


def find_roles(columns: Sequence[str], given: Mapping[str, str]) -> dict[str, list[int]]:
    """For each role that a column fits, the columns that fit it best. `given` names some."""
    for role in given:
        if role not in ROLES:
            raise unknown_choice("kind of column", role, ROLES)
    named = {role: column_name(name) for role, name in given.items()}
    found = {role: [columns.index(name)] for role, name in named.items() if name in columns}
    plain = {
        at: " ".join(word for word in words(name) if not re.fullmatch(_UNIT, word))
        for at, name in enumerate(columns)
        if words(name) and name not in named.values()
    }
    for role, patterns in _NAMES.items():
        fitting = ([at for at in plain if re.fullmatch(one, plain[at])] for one in patterns)
        if role not in given and (best := next(filter(None, fitting), None)):
            found[role] = best
    return found


def is_header(roles: Mapping[str, object]) -> bool:
    return "amount" in roles and any(role in roles for role in ("date", "time", "day"))


def one_each(
    roles: Mapping[str, list[int]], columns: Sequence[str], given: Mapping[str, str]
) -> dict[str, int]:
    """The one column of each role. Two that may both be the amount, say, are refused."""
    for role in given.keys() - roles.keys():
        raise unknown_choice("column", given[role], filter(None, columns))
    for role, fitting in roles.items():
        if len(fitting) > 1 and role != "station":
            names = [columns[at] for at in fitting]
            raise UserError(
                f"The columns {' and '.join(names)} may each give the {role}. Remove one, or "
                f"choose with {argument('columns', f'{role}={names[0]}')}."
            )
    return {role: fitting[0] for role, fitting in roles.items()}
