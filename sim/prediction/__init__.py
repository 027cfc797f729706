"""Predictors and forecasters, and the calibration of their figures."""
