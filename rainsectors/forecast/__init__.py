"""Forecasts from a workspace's frames."""
