"""Data cards: the README.md that says what a dataset holds, and how to make it again."""
