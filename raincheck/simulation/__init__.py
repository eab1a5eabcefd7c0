"""Simulated weather with planted facts, and the demo that finds them."""
