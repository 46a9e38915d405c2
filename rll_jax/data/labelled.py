"""Reads examples for a classifier or an image model from a table, images or a name."""

from rll_jax.datasets.sources import read_images, read_inputs, read_labelled, read_test
from rll_jax.io.examples import Examples

__all__ = ["Examples", "read_images", "read_inputs", "read_labelled", "read_test"]
