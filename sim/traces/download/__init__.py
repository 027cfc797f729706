"""`continuum data fetch`: downloading the public traces."""
