"""Finding a profile: built in, in a user's file, or stored with a series."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from curate.profiles.checks import profile_from
from db.radar.profile import BUILT_IN_PROFILES, Profile
from db.store.series import all_series
from db.support.errors import UserError, unknown_choice
from db.support.toml import read_table, read_toml
from db.workspace import Workspace

LONGEST_CODE = 5


@cache
def _built_in(name: str) -> Profile:
    return read_toml(Path(__file__).with_name(f"{name}.toml"), Profile)


def load_profile(name_or_file: str | Path) -> Profile:
    """A built-in profile by name, or a user's TOML file."""
    if str(name_or_file).lower() in BUILT_IN_PROFILES:
        return _built_in(str(name_or_file).lower())
    path = Path(name_or_file)
    if not path.is_file():
        raise UserError(
            f"'{name_or_file}' is neither a profile file nor a built-in profile "
            f"({', '.join(BUILT_IN_PROFILES)})."
        )
    profile = profile_from(read_table(path), name=str(path))
    if profile.name in BUILT_IN_PROFILES and profile != _built_in(profile.name):
        return profile.model_copy(update={"name": f"{profile.name} (edited)"})
    return profile


def check_site(profiles: Sequence[Profile], site: str, held: Collection[str] = ()) -> None:
    """Refuse a misspelt site that a user gave, if the profiles list theirs.

    `held` are the codes that the workspace has, which pass. So does any other code of the usual
    length, since it may be a new radar's.
    """
    wanted, listed = site.strip().upper(), dict[str, str]()
    for profile in profiles:
        for code, one in profile.sites.items():
            known = (code, *one.aliases, (one.name or code).upper())
            listed |= dict.fromkeys(known, f"{one.name} ({code})" if one.name else code)
    if wanted in listed or wanted in held or not all(profile.sites for profile in profiles):
        return
    codes = {code for one in profiles for code in one.sites}
    codes.update(*(site.aliases for one in profiles for site in one.sites.values()))
    like_a_code = wanted.isalnum() and any(
        len(wanted) == len(code) <= LONGEST_CODE for code in codes
    )
    close = get_close_matches(wanted, listed.keys() - codes if like_a_code else listed, 1, 0.7)
    if close:
        raise UserError(f"There is no site '{site}'. Did you mean {listed[close[0]]}?")
    if not like_a_code:
        raise unknown_choice("site", site, set(listed.values()))


def profiles_to_try(workspace: Workspace | None, given: str | Path | None) -> list[Profile]:
    """The one given; else the users' own that the workspace has stored, then the built-in ones."""
    if given:
        return [load_profile(given)]
    stored: dict[str, Profile] = {}
    if workspace:
        with workspace.read() as connection:
            held = [series.profile for series in all_series(connection)]
        stored = {profile.name: profile for profile in held if not profile.numbers}
    own = [profile for name, profile in stored.items() if name not in BUILT_IN_PROFILES]
    return own + [_built_in(name) for name in BUILT_IN_PROFILES]
