"""Fusion: hold, escalate, fuse, release or block, and record the decision."""
