"""Forecasts for a place from the live feed, and alerts when rain is coming."""
