"""Flax Linen modules and their objectives. No loops and no files."""
