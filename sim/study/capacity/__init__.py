"""The fewest devices on which each policy does as well as the baseline does on the pool as written."""
