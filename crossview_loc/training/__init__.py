"""Training, exporting and benchmarking the papers' networks. Only this package imports torch."""
