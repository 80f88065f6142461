"""The probe: projected activations to smoothed scores."""
