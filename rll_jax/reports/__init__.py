"""Offline HTML pages and CSV tables, made from plain results."""
