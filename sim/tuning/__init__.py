"""Searching a scenario's ranges for a policy's best settings, and testing the winner."""
