"""Benchmarks. Compared systems alternate within one run, and figures are their ratios."""
