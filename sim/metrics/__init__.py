"""Every figure of a run, from its segment log and its job log."""
