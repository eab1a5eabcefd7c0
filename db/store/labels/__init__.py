"""Labels: answers for sets of pixels, how their votes are counted, and their history."""

from db.store.labels.history import revision, same_name, set_undone
from db.store.labels.queries import (
    LabelCount,
    answered_since,
    candidate_answers,
    count_labels,
    label_counts,
    record_training,
    reviewed_by,
)
from db.store.labels.records import (
    REVIEW,
    RULE,
    Answer,
    Label,
    Labels,
    StoredLabel,
    add_labels,
    read_labels,
    standing_regions,
)
from db.store.labels.votes import FrameAnswers, frame_answers

__all__ = [
    "REVIEW",
    "RULE",
    "Answer",
    "FrameAnswers",
    "Label",
    "LabelCount",
    "Labels",
    "StoredLabel",
    "add_labels",
    "answered_since",
    "candidate_answers",
    "count_labels",
    "frame_answers",
    "label_counts",
    "read_labels",
    "record_training",
    "reviewed_by",
    "revision",
    "same_name",
    "set_undone",
    "standing_regions",
]
