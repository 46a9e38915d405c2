"""The binaries, the published tables and the benchmarks."""
