"""From a file to a fitted model and a results folder. Binaries and notebooks both call these."""
