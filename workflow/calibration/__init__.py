"""Fit the predictions to published measurements. workflow/calibration/ runs these steps."""
