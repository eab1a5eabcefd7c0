"""Labels: answers for candidates (points) and for sets of pixels (regions), and their history."""

from db.store.labels.answers import (
    FrameAnswers,
    LabelCount,
    Vote,
    answered_since,
    batch_candidates,
    candidate_answers,
    count_labels,
    frame_answers,
    label_counts,
    reviewed_by,
    standing_votes,
)
from db.store.labels.history import (
    Batch,
    find_batch,
    is_live,
    latest_batch,
    open_batch,
    revision,
    same_name,
    set_undone,
)
from db.store.labels.points import REVIEW, Answer, Label, Labels, add_labels
from db.store.labels.regions import Region, StoredRegion, add_regions, standing_regions

__all__ = [
    "REVIEW",
    "Answer",
    "Batch",
    "FrameAnswers",
    "Label",
    "LabelCount",
    "Labels",
    "Region",
    "StoredRegion",
    "Vote",
    "add_labels",
    "add_regions",
    "answered_since",
    "batch_candidates",
    "candidate_answers",
    "count_labels",
    "find_batch",
    "frame_answers",
    "is_live",
    "label_counts",
    "latest_batch",
    "open_batch",
    "reviewed_by",
    "revision",
    "same_name",
    "set_undone",
    "standing_regions",
    "standing_votes",
]
