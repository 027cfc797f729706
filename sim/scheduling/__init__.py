"""Schedulers, what they see, and the rules for what they may do."""
