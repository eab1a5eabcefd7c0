"""Labelling in Label Studio: pushing the queue there, and pulling the answers back."""
