"""Users' text in the cells of a CSV file."""


def _needs_guard(cell: str) -> bool:
    return cell.startswith(("\t", "\r", "'")) or cell.lstrip().startswith(("=", "+", "-", "@"))


def as_text(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    return f"'{cell}" if _needs_guard(cell) else cell


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell
