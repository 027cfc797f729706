"""One run: `sim.Simulation`, its set-up, and the training of its models."""
