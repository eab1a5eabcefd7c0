"""Alembic's migrations of `curate.db`."""

# Oldest first. Listed here so that opening a workspace need not load Alembic.
REVISIONS = ("0001", "0002")
