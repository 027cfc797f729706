"""What several predictors use. No predictor lies here."""
