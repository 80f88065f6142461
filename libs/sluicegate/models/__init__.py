"""Engines, the activation tap and the classifier, for serving and training alike."""
