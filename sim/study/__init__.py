"""Many runs: their plan, their store, the workers that do them, and their statistics."""
