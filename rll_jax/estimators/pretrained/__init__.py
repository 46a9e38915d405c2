"""Pretrained encoders of texts and photos."""
