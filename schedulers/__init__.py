"""Scheduling policies. Each is one file or one package, and `shared` holds what several use."""
