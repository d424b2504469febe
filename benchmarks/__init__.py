"""Benchmarks. Their method and figures are in docs/benchmarks.md."""
