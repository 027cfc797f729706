"""`continuum init`: from a trace to a first scenario."""
