"""Search quality and speed on real code bases. See `python -m benchmarks.retrieval --help`."""
