"""Finding, building, fingerprinting and saving a plugin by its name."""
