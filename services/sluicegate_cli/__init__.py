"""The `sluicegate` command. It is the only package that composes services."""
