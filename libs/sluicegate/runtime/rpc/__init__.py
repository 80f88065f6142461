"""Stages behind gRPC."""
