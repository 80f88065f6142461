"""Measuring a bundle: rates with intervals, comparisons, and their report."""
