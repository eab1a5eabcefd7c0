"""Rain totals: by period, at places, over areas and as maps."""
