"""What the commands do, each as one call. A command loads only its own module."""
