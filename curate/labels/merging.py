"""What a row of a label file adds to what its annotator has already said of that place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from curate.labels.files import LabelRow
from db.store.labels import REVIEW, Answer
from db.support.errors import UserError
from db.support.spreadsheets import time_spans

# The sources of a file's answers, and of those that were edited in an export.
SOURCE, EDIT = "file", "edit"


class Earlier(NamedTuple):
    """A label on record, of the row's annotator and place."""

    answer: Answer
    given_at: float
    source: str
    batch_id: int


class Decision(NamedTuple):
    """A row is `new`, or `known` as the standing answer, or `outdated` by a later one.

    One that is not new may still be stored, so that it holds if what outranks it is undone.
    `given_at` is None for an answer that counts from now.
    """

    news: Literal["new", "known", "outdated"]
    store: bool
    given_at: float | None = None
    source: str = SOURCE


@dataclass(frozen=True)
class Merger:
    """`brought_in` has the time of each import and pull that is not undone, by batch.

    `again` says that one of them was this very file.
    """

    brought_in: Mapping[int, float]
    again: bool

    def decide(self, row: LabelRow, past: Sequence[Earlier]) -> Decision:
        """`past` is oldest first. A UserError says that the row's date is needed and unclear."""
        then = at_its_time(row, past)
        if row.exported_as:
            edited = row.answer != row.exported_as
        else:
            edited = bool(then) and all(one.answer != row.answer for one in then)
        if edited:
            return self._edited(row, past, then)._replace(source=EDIT)
        if not (row.exported_as or time_spans(row.given_at)):
            return self._just_given(row, past, [one for one in past if one.source == SOURCE])
        return self._given_before(row, past, then)

    def _edited(self, row: LabelRow, past: Sequence[Earlier], then: Sequence[Earlier]) -> Decision:
        """What was imported before the export was made cannot have been this edit."""
        exported = [one for one in then if one.answer != row.answer]
        since = past[past.index(exported[-1]) + 1 :] if exported and not self.again else past
        return self._just_given(
            row, past, [one for one in since if one.batch_id in self.brought_in]
        )

    def _just_given(
        self, row: LabelRow, past: Sequence[Earlier], alike: Sequence[Earlier]
    ) -> Decision:
        """`alike` came in as this row does. Repeating the last takes back no later change."""
        if past and past[-1].answer == row.answer:
            return Decision("known", self._may_be_undone(past[-1]))
        if alike and alike[-1].answer == row.answer:
            return Decision("outdated", False)
        return Decision("new", True)

    def _given_before(
        self, row: LabelRow, past: Sequence[Earlier], then: Sequence[Earlier]
    ) -> Decision:
        starts = [start for start, _ in time_spans(row.given_at)]
        if not past:
            return Decision("new", True, min(starts, default=None))
        standing = past[-1]
        if same := [one for one in (then if starts else past) if one.answer == row.answer]:
            # An export's row is the label itself, unless that too came here from a dated file.
            copied = same[-1].given_at < self.brought_in.get(same[-1].batch_id, 0)
            store = copied and same[-1] == standing and self._may_be_undone(standing)
            news: Literal["known", "outdated"]
            news = "known" if standing.answer == row.answer else "outdated"
            return Decision(news, store, same[-1].given_at)
        if standing.answer == row.answer:
            return Decision("known", self._may_be_undone(standing), min(starts))
        newer = {start > standing.given_at for start in starts}
        if len(newer) != 1:
            raise UserError(
                f"given_at '{row.given_at}' does not show whether it is newer than the annotator's "
                "other answer; write it as 2027-01-31 05:43"
            )
        return Decision("new" if True in newer else "outdated", True, min(starts))

    def _may_be_undone(self, standing: Earlier) -> bool:
        return not self.again and standing.batch_id in self.brought_in and standing.source != REVIEW


def at_its_time(row: LabelRow, past: Sequence[Earlier]) -> list[Earlier]:
    """The labels that were given when the row says that it was."""
    spans = time_spans(row.given_at)
    return [one for one in past if any(start <= one.given_at < end for start, end in spans)]
