"""Sluicegate serves a language model and stops harmful answers while they stream."""
