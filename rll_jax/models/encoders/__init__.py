"""Pretrained transformers that turn a text or a photo into a vector."""
