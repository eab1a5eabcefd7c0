"""Labels: their files, their history, review, and labels derived by rule."""
