"""Training sets: outcomes, windows, splits and files."""
