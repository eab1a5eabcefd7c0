"""Starting a workspace."""

from pathlib import Path

from curate.profiles import check_site, profiles_to_try
from db.settings import Settings
from db.support.errors import UserError
from db.workspace import SETTINGS, Workspace


def init_workspace(
    folder: str | Path | None = None,
    *,
    site: str | None = None,
    product: str | None = None,
    profile: str | Path | None = None,
) -> Workspace:
    """Create a workspace with a commented `curate.toml`. One that was edited is left as it is."""
    profiles = profiles_to_try(None, profile)
    if site:
        check_site(profiles, site)
    names = profiles[0]
    given = {
        "site": site and names.site_code(site),
        "product": product and names.product_code(product),
    }
    workspace = Workspace(folder, create=True)
    wanted = Settings.model_validate(
        workspace.settings.model_dump() | {key: value for key, value in given.items() if value}
    )
    if wanted != workspace.settings:
        path = workspace.root / SETTINGS
        if path.read_text("utf-8-sig") != workspace.settings.to_toml():
            raise UserError(f"{path} has been edited by hand. Set site and product there too.")
        workspace.save_settings(wanted)
    return workspace
