"""Reflective likelihoods."""

__version__ = "0.1.0"
