"""What a scheduler may know of the use of devices and jobs."""
