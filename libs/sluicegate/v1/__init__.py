"""The contracts, generated from `protos/` by `make protos`."""
