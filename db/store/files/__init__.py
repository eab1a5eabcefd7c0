"""The picture files on record, and the frames and answers that follow from them."""

from db.store.files.answers import answers_set_aside, hand_over_answers
from db.store.files.placement import PackedGrid, record_files
from db.store.files.records import (
    IMPORTED,
    FileRecord,
    copies_of,
    file_paths,
    files_by_id,
    files_by_path,
    frame_files,
    records_of_file,
    repeated_files,
    stale_files,
)

__all__ = [
    "IMPORTED",
    "FileRecord",
    "PackedGrid",
    "answers_set_aside",
    "copies_of",
    "file_paths",
    "files_by_id",
    "files_by_path",
    "frame_files",
    "hand_over_answers",
    "record_files",
    "records_of_file",
    "repeated_files",
    "stale_files",
]
