"""The tables of `curate.db`. A change here needs a migration in `db/migrations/versions`.

Times are seconds since 1970, UTC. Paths inside the workspace are relative to it.
"""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    CheckConstraint,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData()


def _id() -> Column[int]:
    return Column("id", Integer, primary_key=True)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _link(name: str, table: str, *, key: bool = False, cascade: bool = False) -> Column[int]:
    parent = ForeignKey(f"{table}.id", ondelete="CASCADE" if cascade else None)
    return Column(name, Integer, parent, nullable=False, primary_key=key)


def _flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default="0")


def _place() -> list[Column[int]]:
    return [_required(name, Integer) for name in ("row", "col", "size")]


def _model_version() -> list[Column[Any]]:
    return [
        _required("path", Text),
        _required("sha256", LargeBinary),
        _required("arch", Text),
        _required("current", Boolean),
        _required("created_at", Float),
        _required("details", JSON),
    ]


# A series is `retired` while all its files are forgotten or have moved. `archive_changes` counts
# the changes to its archive frames, from which its mask is learnt.
series = Table(
    "series",
    metadata,
    _id(),
    _required("site", Text),
    _required("product", Text),
    _required("filtered", Boolean),
    _required("profile", Text),
    _flag("retired"),
    Column("archive_changes", Integer, nullable=False, server_default="0"),
    UniqueConstraint("site", "product"),
)

# Every picture file that was checked, good or not; see `FileRecord`. No row is deleted, except
# those of the old frames that only a forecast asked for.
files = Table(
    "files",
    metadata,
    _id(),
    Column("path", Text, nullable=False, unique=True),
    _required("size", Integer),
    _required("mtime_ns", Integer),
    _required("sha256", LargeBinary),
    Column("series_id", Integer, ForeignKey("series.id")),
    Column("time", Integer),
    _required("health", Text),
    _required("detail", Text),
    Column("source", Text, nullable=False, server_default="import"),
    Column("grid_sha256", LargeBinary),
    Column("colours", Integer, nullable=False, server_default="0"),
    _flag("archive"),
    _flag("composite"),
    _flag("stale"),
    Column("forgotten", Integer),
    Index("files_by_health", "health"),
    Index("files_by_time", "time"),
)
Index("stale_files", files.c.series_id, sqlite_where=files.c.stale == 1)

# The best picture of each time: a function of `files`, which `db.store.files` keeps up. A better
# one takes over the row, and so keeps the id. `sha256` is the file's.
frames = Table(
    "frames",
    metadata,
    _id(),
    _link("series_id", "series"),
    _required("time", Integer),
    _required("path", Text),
    _required("sha256", LargeBinary),
    _required("source", Text),
    _required("colours", Integer),
    _required("archive", Boolean),
    _required("composite", Boolean),
    Column("file_id", Integer, ForeignKey("files.id")),
    Column("grid_sha256", LargeBinary),
    UniqueConstraint("series_id", "time"),
)

grids = Table(
    "grids",
    metadata,
    _link("frame_id", "frames", key=True, cascade=True),
    _required("data", LargeBinary),
)

# The grids of pictures that are forgotten or outranked, which can so come back without their files.
spare_grids = Table(
    "spare_grids",
    metadata,
    _link("series_id", "series", key=True),
    Column("time", Integer, primary_key=True),
    Column("sha256", LargeBinary, primary_key=True),
    _required("data", LargeBinary),
)

# Times that a source was asked for and did not have.
outages = Table(
    "outages",
    metadata,
    _link("series_id", "series", key=True),
    Column("time", Integer, primary_key=True),
    Column("source", Text, primary_key=True),
    _required("asked_at", Integer),
)

# Version 0 caches what was learnt from the archive frames.
masks = Table(
    "masks",
    metadata,
    _link("series_id", "series", key=True),
    Column("version", Integer, primary_key=True),
    _required("origin", Text),
    _required("data", LargeBinary),
)

targets = Table(
    "targets",
    metadata,
    _id(),
    _required("site", Text),
    _required("name", Text),
    *_place(),
    UniqueConstraint("site", "name"),
)

# `pixels` holds the levels at the place, row by row. An id is never used twice. A candidate that
# exists only `for_label` is not listed while all the labels of its place are undone.
candidates = Table(
    "candidates",
    metadata,
    _id(),
    Column("frame_id", Integer, ForeignKey("frames.id")),
    *_place(),
    _required("level", Integer),
    _required("pixels", LargeBinary),
    _flag("for_label"),
    UniqueConstraint("frame_id", "row", "col", "size"),
    sqlite_autoincrement=True,
)

# One for each import, pull, autolabel run, key press, rename and undo. Only `undone` ever changes.
label_batches = Table(
    "label_batches",
    metadata,
    _id(),
    _required("kind", Text),
    Column("key", Text, unique=True),
    Column("annotator", Text),
    _required("created_at", Float),
    _required("undone", Boolean),
    _required("details", JSON),
    Index("label_batches_by_kind", "kind"),
)

# One answer for a set of pixels: a square, or a packed `mask` with 0 for `row`, `col` and `size`.
# Triggers forbid any change but those that let a label follow its picture's file: it has no frame
# while that is forgotten, and is `changed` while its frame does not show the `echo` that it was
# given for. Labels of release 0.1 have no batch.
labels = Table(
    "labels",
    metadata,
    _id(),
    Column("batch_id", Integer, ForeignKey("label_batches.id")),
    Column("frame_id", Integer, ForeignKey("frames.id", ondelete="SET NULL")),
    *_place(),
    Column("mask", LargeBinary),
    *(_required(name, Text) for name in ("answer", "annotator", "source")),
    *(_required(name, Boolean) for name in ("derived", "in_run", "sampled")),
    _required("given_at", Float),
    Column("key", Text, unique=True),
    Column("file_id", Integer, ForeignKey("files.id")),
    Column("twin_file_id", Integer, ForeignKey("files.id")),
    _required("echo", LargeBinary),
    _required("changed", Boolean),
    CheckConstraint("answer IN ('y', 'n', 'unsure', 'withdrawn')", name="known_answer"),
    Index("labels_by_place", "frame_id", "row", "col", "size"),
    Index("labels_by_batch", "batch_id"),
)
Index("regions", labels.c.frame_id, sqlite_where=labels.c.mask.is_not(None))

# Phantom models. At most one is current; it calls phantom from `threshold` up.
models = Table(
    "models",
    metadata,
    _id(),
    *_model_version(),
    _required("threshold", Float),
    sqlite_autoincrement=True,
)
Index("one_current_model", models.c.current, unique=True, sqlite_where=models.c.current == 1)

# The labels that a model learnt from, and must not be tested on.
model_labels = Table(
    "model_labels",
    metadata,
    _link("model_id", "models", key=True, cascade=True),
    _link("label_id", "labels", key=True),
)

# A model's probability of phantom for a candidate. For the pixel network it is the lowest of
# `percents`, which has a byte for each pixel of the place.
verdicts = Table(
    "verdicts",
    metadata,
    _link("candidate_id", "candidates", key=True, cascade=True),
    _link("model_id", "models", key=True, cascade=True),
    _required("probability", Float),
    Column("percents", LargeBinary),
    sqlite_with_rowid=False,
)

nowcasters = Table("nowcasters", metadata, _id(), *_model_version(), sqlite_autoincrement=True)

# Tables of rain gauges. Only `undone` ever changes; `db.store.gauges` says which readings stand.
gauge_imports = Table(
    "gauge_imports",
    metadata,
    _id(),
    _required("file", Text),
    _required("sha256", LargeBinary),
    _required("created_at", Float),
    _required("undone", Boolean),
    _required("details", JSON),
)

# A station as one import has it. `key` is its name in any letter case.
gauge_stations = Table(
    "gauge_stations",
    metadata,
    _id(),
    _link("import_id", "gauge_imports"),
    *(_required(name, Text) for name in ("name", "key")),
    *(_required(name, Float) for name in ("lat", "lon", "total_mm")),
    *(_required(name, Integer) for name in ("start", "end")),
    Index("gauge_stations_by_import", "import_id"),
    Index("gauge_stations_by_key", "key"),
)

gauge_readings = Table(
    "gauge_readings",
    metadata,
    _link("station_id", "gauge_stations", key=True),
    _required("start", Integer),
    Column("end", Integer, primary_key=True),
    _required("rain_mm", Float),
    sqlite_with_rowid=False,
)

# An import replaces an earlier import's readings of a station from `start` to `end`.
gauge_replacements = Table(
    "gauge_replacements",
    metadata,
    _link("import_id", "gauge_imports"),
    _link("station_id", "gauge_stations"),
    *(_required(name, Integer) for name in ("start", "end")),
    Index("gauge_replacements_by_station", "station_id"),
)

# Small records that a command keeps between runs, such as how far a pull has come.
state = Table(
    "state",
    metadata,
    Column("key", Text, primary_key=True),
    _required("value", JSON),
)


def triggers() -> Iterator[str]:
    """The statements that make labels append-only."""
    movable = {"frame_id", "file_id", "twin_file_id", "changed"}
    fixed = ", ".join(sorted(set(labels.c.keys()) - movable))
    for name, change in (("update", f"UPDATE OF {fixed}"), ("delete", "DELETE")):
        yield (
            f"CREATE TRIGGER labels_no_{name} BEFORE {change} ON labels "
            "BEGIN SELECT RAISE(ABORT, 'labels are append-only'); END"
        )
