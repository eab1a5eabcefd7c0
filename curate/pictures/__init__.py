"""Reading one picture file: its format, its name and its levels."""
