"""/label and /review: answering candidates one at a time, or in runs."""
