"""Scoring forecasts, beside baselines."""
