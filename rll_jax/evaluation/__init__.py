"""Scores and diagnostics for fitted models."""
