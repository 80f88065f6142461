"""Making a bundle: data, losses, fitting and calibration."""
