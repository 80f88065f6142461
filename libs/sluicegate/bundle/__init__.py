"""The stored format of a trained guard."""
