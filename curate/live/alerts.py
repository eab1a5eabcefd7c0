"""One message when rain is coming, and one when frames stop."""

from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from urllib.parse import urlsplit

from curate.live.outlook import LIKELY, UNLIKELY, Outlook
from db.store.state import recall, remember
from db.support.errors import UserError
from db.support.progress import note
from db.support.times import MINUTE
from db.workspace import Workspace

# A lull in one shower is shorter than this, and so is a hiccup of the feed.
DRY_SPELL = SILENCE = 30 * MINUTE


@dataclass(frozen=True)
class Told:
    """What the user has been told of, and since when rain has been unlikely. Times are seconds."""

    rain: bool = False
    silence: bool = False
    dry_since: float | None = None
    last_frame: float | None = None


def decide(told: Told, outlook: Outlook, now: float) -> tuple[Told, str | None]:
    """The message that is due, if any, and what the user knows once it is delivered."""
    if not outlook.rain:
        last = told.last_frame or now
        told = replace(told, last_frame=last, dry_since=None)
        if told.silence or now - last < SILENCE:
            return told, None
        return replace(told, silence=True), f"Radar frames have stopped coming. {outlook.sentence}"

    told, chance = replace(told, silence=False, last_frame=outlook.newest_frame), outlook.rain[0]
    if chance >= UNLIKELY:
        due = chance > LIKELY and not told.rain
        return replace(
            told, rain=told.rain or due, dry_since=None
        ), outlook.sentence if due else None
    since = told.dry_since or now
    return replace(told, dry_since=since, rain=told.rain and now - since < DRY_SPELL), None


class Alerts:
    """Sends to Apprise addresses. A plain http or https address gets JSON by POST.

    What was sent is kept in the workspace, so a restart repeats nothing.
    """

    def __init__(self, urls: list[str]) -> None:
        try:
            from apprise import Apprise
        except ImportError:
            raise UserError("Messages need Apprise. Install it: pip install apprise") from None

        self._services = [Apprise() for _ in urls]
        for service, url in zip(self._services, urls, strict=True):
            if not (service.add(url) or (url.startswith("http") and service.add(f"json{url[4:]}"))):
                raise UserError(  # The rest of the address may hold a password.
                    f"The '{url.partition(':')[0][:20]}' address is not one that Apprise can send "
                    "to. Give one such as ntfys://my-topic or https://example.org/hook."
                )
        self._urls = urls

    def update(self, workspace: Workspace, outlook: Outlook, *, now: float) -> None:
        """Send what is due. A message that fails is tried again at the next update."""
        for service, url in zip(self._services, self._urls, strict=True):
            key = f"alerts/{sha256(f'{outlook.place} {url}'.encode()).hexdigest()[:16]}"
            with workspace.read() as connection:
                before = Told(**recall(connection, key) or {})
            told, message = decide(before, outlook, now)
            if message and not service.notify(message, title=f"Radar forecast for {outlook.place}"):
                note(f"The {urlsplit(url).scheme} message was not delivered, and is still due.")
            elif told != before:
                with workspace.write() as connection:
                    remember(connection, key, asdict(told))
