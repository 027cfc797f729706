"""The verdict in sentences."""
