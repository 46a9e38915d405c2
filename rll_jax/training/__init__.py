"""One state, one step and one loop for every model."""
