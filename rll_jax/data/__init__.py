"""Users' files to NumPy and SciPy arrays. Imports no JAX."""
