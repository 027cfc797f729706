"""The state of one run, its transitions, and the SimPy clock. Start with `engine.py`, then `lifecycle.py`."""
