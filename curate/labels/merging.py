"""What the rows of a label file add to the labels that a frame has already.

There are three kinds of row:

- A row that this workspace exported is known by its `id`, and adds nothing unless it was edited.
- A row with a date, such as one of another workspace's export, takes its place by that date.
- Any other row, and an edited one, counts from now, unless the same file has said the same before.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile

import numpy as np

from curate.labels.cells import label_token
from curate.labels.parsing import LabelRow
from db.radar.places import Place
from db.store.labels import REVIEW, Label, StoredLabel
from db.store.labels.history import Names, name_key, same_name
from db.store.labels.records import NO_PLACE, unpack_mask
from db.support.arrays import Bools
from db.support.errors import UserError
from db.support.spreadsheets import time_spans
from db.support.tables import Rejection

# The sources of a file's answers, and of those that were edited in an export.
SOURCE, EDIT = "file", "edit"
# Release 0.1 gave this name to all rows that named no one.
RELEASED_ANNOTATOR = "imported"

_unpacked = lru_cache(128)(unpack_mask)


@dataclass(slots=True)
class Claim:
    """A row with the `pixels` that it is about, and what it needs to become a `Label`.

    `redrawn` says that its region is not the one that was exported. The `Merger` fills in the rest:

    - `voter` is the `name_key` of the annotator's present name, or None for a derived label.
    - `exported` is the label that the row was exported from.
    - `record` has the voter's labels of the same square or, for a region, all their regions in the
      frame, oldest first. `live` has those of them that are not undone.
    - `overruled`: the voter has since given another answer for an overlapping square.
    """

    row: LabelRow
    pixels: Place | Bools
    file_id: int
    echo: bytes | None = None
    redrawn: bool = False
    annotator: str = ""
    voter: str | None = None
    exported: StoredLabel | None = None
    record: Sequence[StoredLabel] = ()
    live: Sequence[StoredLabel] = ()
    overruled: bool = False

    @property
    def place(self) -> Place:
        return self.pixels if isinstance(self.pixels, Place) else NO_PLACE

    @property
    def from_export(self) -> bool:
        return bool(self.row.id or self.row.exported_as)

    @property
    def edited(self) -> bool:
        before = self.exported.answer if self.exported else self.row.exported_as
        return self.redrawn or before not in (None, self.row.answer)

    @property
    def untouched(self) -> bool:
        """Whether the row is just as an export wrote it."""
        return self.from_export and not self.edited

    def dates(self) -> Sequence[tuple[float, float]]:
        """The periods in which the row may have been given: two if day and month can be swapped."""
        if self.row.id:
            return [(self.row.id.given_at, self.row.id.given_at)]
        # An export that has lost its dates is older than any other answer.
        return time_spans(self.row.given_at) or ([(1, 1)] if self.from_export else [])

    def earliest_date(self) -> float:
        return min(self.dates(), default=(0, 0))[0]

    def said_by(self, labels: Sequence[StoredLabel]) -> StoredLabel | None:
        """If these labels, applied in turn, leave the row's answer: the oldest that gives it."""
        if not labels:
            return None
        if isinstance(self.pixels, Place):
            return labels[-1] if labels[-1].answer == self.row.answer else None
        covering = np.full(np.count_nonzero(self.pixels), -1)
        for index, mask in enumerate(_masks(labels)):
            covering[mask[self.pixels]] = index
        last = np.unique(covering).tolist()
        agree = last[0] >= 0 and all(labels[index].answer == self.row.answer for index in last)
        return labels[last[0]] if agree else None


@dataclass
class Merger:
    """Decides on the rows of one file, a frame at a time.

    `annotator` is the name for rows that give none, and `named` says that the user chose it.
    `imports` are the batches of all imports, and `this_file` those of a file with this path or
    these contents, undone ones included. `repeat_of` is the batch, if any, that the import repeats
    with the same contents and options; it is `unchanged` if no other version came in since.
    `set_aside` has the time and place of each label that waits for a forgotten picture.
    """

    annotator: str
    named: bool
    derived: bool
    names: Names
    imports: set[int]
    this_file: set[int]
    repeat_of: int | None
    unchanged: bool
    set_aside: set[tuple[float, Place]]
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[Rejection] = field(default_factory=list)

    def merge(
        self, frame_id: int, claims: Sequence[Claim], record: Sequence[StoredLabel]
    ) -> Iterator[Label]:
        """The labels to add. `record` has all those of the frame, undone ones included."""
        by_place = defaultdict(list)
        for label in record:
            by_place[label.place].append(label)
        squares_may_overlap = any(place.size > 1 for place in by_place)
        drawn: dict[str | None, Bools] = {}
        for claim in claims:
            self._identify(claim, by_place.get(claim.place, []))
            if not isinstance(claim.pixels, Place):
                drawn[claim.voter] = claim.pixels | drawn.get(claim.voter, False)
            elif squares_may_overlap and claim.live and claim.voter and not claim.untouched:
                claim.overruled = _is_overruled(claim.live[-1], record)
        for claim in _last_rows(claims):
            try:
                yield from self._additions(frame_id, claim, drawn)
            except UserError as fault:
                self.problems.append(Rejection(claim.row.line, str(fault)))

    def _identify(self, claim: Claim, there: Sequence[StoredLabel]) -> None:
        """Find the row's voter. A name that was changed since must not become a second one."""
        row, name = claim.row, claim.row.annotator or self.annotator
        claim.annotator = self.names.now(name, self.repeat_of) if self.repeat_of else name
        for one in there:
            token = row.id and label_token(one, row.annotator or one.annotator, row.derived)
            if row.id and row.id.token == token:
                claim.exported, claim.annotator = one, one.annotator
                break
            if one.annotator != claim.annotator and self._had_another_name(one, claim, name):
                claim.annotator = one.annotator
        if not (self.derived or row.derived):
            claim.voter = name_key(self.names.now(claim.annotator))
        if there:
            claim.record = [one for one in there if _voter(one) == claim.voter]
            claim.live = [one for one in claim.record if not one.undone]

    def _had_another_name(self, label: StoredLabel, claim: Claim, name: str) -> bool:
        """Whether the label is the row's own, though the row gives its annotator as `name`."""
        same_time = any(start <= label.given_at <= end for start, end in claim.dates())
        if same_time and same_name(label.annotator, self.names.now(name, 0)):
            return True
        unnamed = not (self.named or claim.row.annotator)
        released = label.annotator == RELEASED_ANNOTATOR and _of_release_0_1(label)
        return unnamed and released and label.answer == claim.row.answer

    def _additions(
        self, frame_id: int, claim: Claim, drawn: dict[str | None, Bools]
    ) -> Iterator[Label]:
        """`drawn` has, by voter, all the pixels of the file's regions in this frame."""
        row, live, voter = claim.row, claim.live, claim.voter
        known, erased, given_at = bool(claim.said_by(live)) and not claim.overruled, [], None
        if claim.dates() and not claim.edited:
            store = not self._is_on_record(claim)
            newer, given_at = _place_in_time(claim, known) if store else (False, None)
        else:
            erased, repeated = self._erased(claim, drawn.get(voter)), self._repeated(claim)
            store, newer = not (repeated and self.repeat_of), not repeated
            # A row goes just behind the label that it repeats, and counts if that one is undone.
            given_at = math.nextafter(repeated.given_at, 0) if repeated else None
        outcome = "known" if known else "new" if newer else "outdated"
        self.counts["new" if erased else outcome] += 1
        if not (store or erased):
            return
        source = REVIEW if row.reviewed else EDIT if claim.edited else SOURCE
        label = Label(
            *(frame_id, claim.pixels, row.answer, claim.annotator, source),
            derived=voter is None,
            given_at=given_at,
            in_run=row.in_run,
            sampled=row.sampled,
            file_id=claim.file_id,
            echo=claim.echo,
        )
        for region, pixels in erased:
            yield replace(label, pixels=pixels, answer="withdrawn", given_at=region.given_at)
        if row.reviewed and row.first_label and not live:
            yield replace(label, answer=row.first_label, source=SOURCE)
        yield label

    def _repeated(self, claim: Claim) -> StoredLabel | None:
        """The label that an undated or edited row only repeats, if there is one."""
        live, row = claim.live, claim.row
        # Release 0.2 did not store a row that said nothing new, so the file may lack its label.
        again = self.repeat_of if self.unchanged else None
        if again and live and (claim.overruled or live[-1].batch_id > again):
            return live[-1]
        if claim.edited:  # The same edit may have come in through this file, or through a copy.
            since = claim.earliest_date()
            edits = [one for one in live if one.source != SOURCE and one.given_at >= since]
            sources = [self.this_file, self.imports]
            histories = [[one for one in edits if one.batch_id in some] for some in sources]
        else:
            ours = (one for one in live if one.batch_id in self.this_file or _of_release_0_1(one))
            histories = [[one for one in ours if (one.source == REVIEW) == row.reviewed]]
        if isinstance(claim.pixels, Place) and not claim.overruled:
            histories.append([one for one in live[-1:] if not one.in_run])
        return next(filter(None, map(claim.said_by, histories)), None)

    def _erased(self, claim: Claim, drawn: Bools | None) -> list[tuple[StoredLabel, Bools]]:
        """If the row's region was drawn smaller: the stored regions that lose pixels, and which.

        A plain file takes back only what it said itself. An export showed all of the voter's
        answers, so no older one may come to light where its region was.
        """
        if isinstance(claim.pixels, Place) or drawn is None or self.unchanged:
            return []
        exported, live = claim.exported if claim.redrawn else None, claim.live
        sources = [
            (one, mask)
            for one, mask in zip(live, _masks(live), strict=True)
            if one.batch_id in self.this_file or (exported and one.given_at <= exported.given_at)
        ]
        gone = np.zeros_like(drawn)
        for one, mask in sources:
            earlier_version = one.batch_id in self.this_file and one.answer == claim.row.answer
            if one == exported or (earlier_version and mask[claim.pixels].any()):
                gone |= mask & ~drawn
        return [(one, mask & gone) for one, mask in sources if mask[gone].any()]

    def _is_on_record(self, claim: Claim) -> bool:
        """Whether a dated row's label is stored already, or was stored and has been undone.

        A label that came from another dated file does not count, so that the row's own copy still
        holds if that import is undone.
        """
        row, since = claim.row, claim.earliest_date()
        if claim.exported or (row.id and (since, claim.place) in self.set_aside):
            return True
        for one in claim.record:
            if one.given_at < since or not claim.said_by([one]):
                continue
            copied = one.batch_id in self.imports and one.given_at < one.stored_at
            if not one.undone and (self.repeat_of or not copied):
                return True
            # An export of release 0.2 has no ids. It is taken for this workspace's own, unless it
            # is the file that brought the label here.
            without_id = row.exported_as and not row.id
            if one.undone and without_id and not (copied and one.batch_id in self.this_file):
                return True
        return False


def _last_rows(claims: Sequence[Claim]) -> list[Claim]:
    """The rows in order, each without the pixels that its voter answers again further down."""
    squares, covered, kept = set(), dict[object, Bools](), []
    for claim in reversed(claims):
        voter = claim.voter
        if isinstance(claim.pixels, Place):
            if (voter, claim.pixels) in squares:
                continue
            squares.add((voter, claim.pixels))
        elif not claim.untouched:  # An export's own regions do not overlap.
            later = covered.get((voter, claim.row.reviewed), np.False_)
            covered[voter, claim.row.reviewed] = claim.pixels | later
            claim.pixels = claim.pixels & ~later
            if not claim.pixels.any():
                continue
        kept.append(claim)
    return kept[::-1]


def _place_in_time(claim: Claim, known: bool) -> tuple[bool, float | None]:
    """Whether a dated row is its voter's newest answer there, and its time; None means now."""
    dates, pixels = claim.dates(), claim.pixels
    start = claim.earliest_date()
    rivals = [
        one.given_at
        for one in claim.live
        if isinstance(pixels, Place) or _unpacked(one.packed)[pixels].any()
    ]
    if known or not rivals:
        return True, start
    if any(first <= rivals[-1] <= last for first, last in dates):
        # The row has the other answer's own date, so it corrects that answer. Only an export's
        # untouched row is known not to.
        return (False, start) if claim.from_export else (True, None)
    newer = {first > rivals[-1] for first, _ in dates}
    if len(newer) != 1:
        raise UserError(
            f"given_at '{claim.row.given_at}' does not show whether it is newer than the "
            "annotator's other answer; write it as 2027-01-31 05:43"
        )
    return True in newer, start


def _voter(label: StoredLabel) -> str | None:
    return None if label.derived else name_key(label.annotator)


def _is_overruled(point: StoredLabel, record: Sequence[StoredLabel]) -> bool:
    """Whether its voter gave another answer later, singly, for a square that overlaps it."""
    return any(
        one.answer not in (point.answer, "withdrawn") and one.overlaps(point)
        for one in takewhile(lambda one: one.given_at > point.given_at, reversed(record))
        if one.size and not (one.undone or one.in_run) and _voter(one) == _voter(point)
    )


def _of_release_0_1(label: StoredLabel) -> bool:
    """Whether it came from a file before imports were recorded."""
    return label.source == SOURCE and not label.batch_id


def _masks(regions: Sequence[StoredLabel]) -> Iterator[Bools]:
    """The pixels of each of a voter's regions, less those that others of them have withdrawn."""
    withdrawn = [one for one in regions if one.answer == "withdrawn"]
    for region in regions:
        mask = _unpacked(region.packed)
        for one in withdrawn:
            if one.given_at == region.given_at and one.id >= region.id:
                mask = mask & ~_unpacked(one.packed)
        yield mask
