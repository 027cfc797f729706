"""One generator a file: jobs and recordings that need no data."""
