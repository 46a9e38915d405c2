"""`Classifier`: its options, their defaults, and its training."""
