"""Radar pictures as values: profiles, series, levels, places, cadence and geography."""
