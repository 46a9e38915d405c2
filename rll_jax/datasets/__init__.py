"""Data that has a name: where it lies, its checksum and its split."""
