"""Scoring predictors and forecasters, without scheduling."""
