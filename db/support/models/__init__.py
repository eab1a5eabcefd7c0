"""Stored models of any package: their files, exported graphs and versions."""
