"""Finding a profile: built in, in a user's file, or stored with a series."""

from functools import cache
from pathlib import Path

from db.radar.profile import Profile
from db.store.series import all_series
from db.support.errors import UserError
from db.support.toml import read_toml
from db.workspace import Workspace

BUILT_IN = ("eccc", "arso")


@cache
def _built_in(name: str) -> Profile:
    return read_toml(Path(__file__).with_name(f"{name}.toml"), Profile)


def load_profile(name_or_file: str | Path) -> Profile:
    """A built-in profile by name, or a user's TOML file."""
    if str(name_or_file).lower() in BUILT_IN:
        return _built_in(str(name_or_file).lower())
    path = Path(name_or_file)
    if not path.is_file():
        raise UserError(
            f"'{name_or_file}' is neither a profile file nor a built-in profile "
            f"({', '.join(BUILT_IN)})."
        )
    profile = read_toml(path, Profile)
    if profile.name in BUILT_IN and profile != _built_in(profile.name):
        return profile.model_copy(update={"name": f"{profile.name} (edited)"})
    return profile


def profiles_to_try(workspace: Workspace | None, given: str | Path | None) -> list[Profile]:
    """The one given; else the users' own that the workspace has stored, then the built-in ones."""
    if given:
        return [load_profile(given)]
    stored: dict[str, Profile] = {}
    if workspace:
        with workspace.read() as connection:
            stored = {series.profile.name: series.profile for series in all_series(connection)}
    own = [profile for name, profile in stored.items() if name not in BUILT_IN]
    return own + [_built_in(name) for name in BUILT_IN]
