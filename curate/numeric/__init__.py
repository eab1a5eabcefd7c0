"""Numeric radar: from the numbers in a file to frames of levels, with no profile from the user."""
