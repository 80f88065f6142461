"""Smoothing, escalation, fusion and release. Pure: no I/O, no clock, no torch."""
