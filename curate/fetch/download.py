"""Downloading a period of one site."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from curate.fetch.choices import choose_products, choose_site, no_live_feed, other_radar, with_id
from curate.fetch.client import Access, open_client
from curate.fetch.fetcher import Fetcher, ServiceProblem
from curate.fetch.gaps import expected, recheck_files
from curate.fetch.recording import Recorder
from curate.fetch.sources import Offer, no_sources, sources_of
from db.radar.cadence import LONG_GAP
from db.radar.series import Series
from db.store.frames import coverage
from db.support.errors import UserError
from db.support.times import DAY, HOUR, When, iso, period_seconds
from db.workspace import Workspace

# A longer period is fetched in pieces of this length, so that memory does not grow with it.
PIECE = 366 * DAY


@dataclass
class Download:
    """Counts of frames. `skipped` are held or forgotten; `unavailable` are not at any source.

    `failed` may come on another try, and `causes` says why they did not. `not_yet` are too recent
    to have been published. `problems` concern a whole service, and mean that the run fell short.
    """

    downloaded: int = 0
    failed: int = 0
    skipped: int = 0
    unavailable: int = 0
    not_yet: int = 0
    series: Counter[str] = field(default_factory=Counter)
    sources: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass
class _Part:
    """What was done for one product. `times` are all those that were wanted of it."""

    recorder: Recorder
    times: set[int]
    problems: list[ServiceProblem]


def download(
    workspace: Workspace,
    start: When,
    end: When,
    *,
    site: str | None = None,
    product: str | None = None,
    source: str | None = None,
    profile: str | Path | None = None,
    ask_again: bool = False,
    access: Access | None = None,
) -> Download:
    """Fetch the frames from `start` to `end` that the workspace lacks, and record them.

    With no `product`, each time gets the profile's default for its date; with no `source`, the
    first that has it. Known outages are not asked for, unless `ask_again`.
    """
    first, last = period_seconds(start, end)
    assert first is not None and last is not None
    period = range(first, last + 1)
    chosen, code = choose_site(workspace, site, profile)
    sources = sources_of(chosen, code, source)
    if not sources:
        raise UserError(no_sources(chosen))
    done, moved = Download(), other_radar(chosen, code, period)
    asked: list[int] = []
    problems: list[tuple[ServiceProblem, int]] = []
    with open_client(workspace.settings, access) as client:
        fetcher = Fetcher(client, sources, insist=source is not None)
        offers = choose_products(workspace, chosen, sources, product)
        for at in range(first, min(last, int(fetcher.clock())) + 1, PIECE):
            piece, before = range(at, min(at + PIECE, period.stop)), done.downloaded
            wanted = {Series(0, code, o.product, chosen): _marks(fetcher, o, piece) for o in offers}
            asked += [edge(times) for times in wanted.values() if times for edge in (min, max)]
            parts = _fetch_products(workspace, fetcher, wanted, piece, ask_again)
            found = _count(workspace, fetcher, parts, piece, done)
            problems += [(problem, done.downloaded - before) for problem in found]
            if not all(problem.no_data or problem.not_found for problem in found):
                break
        else:
            done.notes[:0] = _check_covered(fetcher, offers, asked, period, moved)
    done.problems = _remaining_problems(problems, done)
    if moved and (done.unavailable or min(asked) > first + DAY or max(asked) < last - DAY):
        done.notes.append(moved)
    done.notes = list(dict.fromkeys(done.notes))
    return done


def _remaining_problems(problems: list[tuple[ServiceProblem, int]], done: Download) -> list[str]:
    """The messages that still hold once the whole period has been tried.

    Each problem comes with the number of frames that were downloaded in its piece of the period.
    """
    present, messages = done.downloaded + done.skipped, dict[str, str]()
    for problem, came_in_its_piece in problems:
        came_in_others = done.downloaded - came_in_its_piece
        if not ((problem.no_data and present) or (problem.not_found and came_in_others)):
            # The pieces' messages differ only in the address that they quote.
            messages.setdefault(problem.message.partition("as at")[0], problem.message)
    if done.failed and not (present or messages):
        return [f"No good frame came: {done.causes.most_common(1)[0][0]}."]
    return list(messages.values())


def _fetch_products(
    workspace: Workspace,
    fetcher: Fetcher,
    wanted: dict[Series, set[int]],
    period: range,
    ask_again: bool,
) -> list[_Part]:
    """Fetch each product at its `wanted` times, where the ones before it gave no frames."""
    parts: list[_Part] = []
    for number, (series, times) in enumerate(wanted.items()):
        alternatives = {other.product for other in wanted if number} - {series.product}
        times = _not_covered(workspace, series, alternatives, times)
        for part in parts:  # Where the preferred product only failed, it may yet come.
            times -= part.recorder.failures.keys()
        if not times:
            continue
        series = with_id(workspace, series)
        span = range(max(period.start, min(times) - HOUR), min(period.stop, max(times) + HOUR))
        found = recheck_files(workspace, series, span, only_fetched=True)
        times |= found.lost.keys() | found.damaged.keys()
        with Recorder(workspace, series, lost=found.lost, ask_again=ask_again) as recorder:
            parts.append(_Part(recorder, times, fetcher.fetch(recorder, times, span)))
    return parts


def _marks(fetcher: Fetcher, offer: Offer, period: range) -> set[int]:
    """The times in the period at which a source may have a frame of this product."""
    era = offer.seconds
    return fetcher.marks(offer.product, max(period.start, era.start), min(period[-1], era[-1]))


def _check_covered(
    fetcher: Fetcher, offers: list[Offer], marks: list[int], period: range, moved: str | None
) -> list[str]:
    """Raise an error if the sources cover none of the period. Returns a note if only a part."""
    products = " or ".join(dict.fromkeys(offer.product for offer in offers))
    reach = "; ".join(source.reach(offers[0].product) for source in fetcher.sources)
    if not marks:
        span = f"from {iso(period.start)} to {iso(period[-1])}"
        raise UserError(
            f"No source has a frame of {products} {span}: {reach}. {moved or ''}".strip()
        )
    if min(marks) > period.start + DAY or max(marks) < min(period[-1], fetcher.clock()) - DAY:
        return [f"Only {iso(min(marks))} to {iso(max(marks))} could be asked for: {reach}."]
    return []


def _not_covered(
    workspace: Workspace, series: Series, alternatives: set[str], times: set[int]
) -> set[int]:
    """The `times` that none of the products in `alternatives` covers.

    A product covers the hours of its frames, and the gaps of up to a week between them.
    """
    left = np.array(sorted(times), np.int64)
    for product in alternatives if times else ():
        other = with_id(workspace, replace(series, product=product))
        with workspace.read() as connection:
            good = coverage(connection, other).good
        if len(good):
            edges = np.concatenate([[-2 * LONG_GAP], good, [1 << 62]])
            after = np.searchsorted(edges, left)
            in_gap = edges[after] - edges[after - 1] <= LONG_GAP
            left = left[~(in_gap | np.isin(left // HOUR, good // HOUR))]
    return set(left.tolist())


def _count(
    workspace: Workspace, fetcher: Fetcher, parts: list[_Part], period: range, done: Download
) -> list[ServiceProblem]:
    """Add to `done`, and return the problems that left times without an answer.

    Each lacking time counts once, under the first product that was asked for it.
    """
    now, problems = fetcher.clock(), list[ServiceProblem]()
    held = {part.recorder.series.name: part.recorder.held for part in parts}
    done.skipped += sum(time in period for times in held.values() for time in times)
    counted: set[int] = set()
    for part in parts:
        recorder, series = part.recorder, part.recorder.series
        done.series += Counter({series.name: len(recorder.fetched)})
        done.downloaded += len(recorder.fetched)
        done.skipped -= len(recorder.fetched)
        done.notes += recorder.forgotten_notes(period)
        done.sources.update(recorder.fetched.values())
        others = [times for name, times in held.items() if name != series.name]
        hours = {time // HOUR for times in others for time in times if time in period}
        left = {
            time for time in fetcher.lacking(part.times, recorder.held) if time // HOUR not in hours
        }
        with workspace.read() as connection:
            lacking = expected(coverage(connection, series), series, left - counted)
        done.causes.update(recorder.failures[time] for time in lacking if time in recorder.failures)
        absent = [time for time in lacking if time not in recorder.failures]
        settled = max(source.settled(now) for source in fetcher.sources)
        done.not_yet += sum(time > settled for time in absent)
        done.unavailable += sum(time <= settled for time in absent)
        problems += [one for one in part.problems if left.intersection(one.times) - counted]
        counted |= left
        if any(time in period for time in recorder.held):
            done.notes += filter(None, [no_live_feed(series, now)])
    done.failed = done.causes.total()
    return problems
